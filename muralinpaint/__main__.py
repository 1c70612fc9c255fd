"""`python -m muralinpaint`."""

from muralinpaint.cli import main

main()
