from .editor import Editor as Editor
