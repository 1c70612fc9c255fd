"""The base class of diffusion models: sampling and the training step."""

from dataclasses import replace

from torch import Tensor

from muralinpaint.diffusion.codec import Codec
from muralinpaint.diffusion.noise import Noise
from muralinpaint.diffusion.sampling import Denoiser, apply_classifier_free_guidance, run_sampler
from muralinpaint.diffusion.schedule import NoiseSchedule
from muralinpaint.losses.step import Step
from muralinpaint.models.base import Inpainter, Sampling
from muralinpaint.scene import Scene, TextGuide


class DiffusionInpainter(Inpainter):
    """A subclass sets `codec` and `schedule`, and implements `make_denoiser`."""

    codec: Codec
    schedule: NoiseSchedule

    def make_denoiser(self, scene: Scene) -> Denoiser:
        """Encodes the scene's conditions once, and returns the denoiser that uses them."""
        raise NotImplementedError

    def render(self, scene: Scene, state: Tensor, noise: Noise, sampling: Sampling) -> Tensor:
        """Decodes x_0 to an RGB image."""
        return self.codec.decode(scene, state)

    def inpaint(self, scene: Scene, noise: Noise, sampling: Sampling) -> Tensor:
        sampling = sampling.over(self.defaults)
        assert sampling.steps and sampling.scheduler
        denoise = self.make_denoiser(scene)
        non_text = {k: v for k, v in scene.guides.items() if not isinstance(v, TextGuide)}
        if len(non_text) < len(scene.guides) and sampling.guidance not in (None, 1):
            unconditional = self.make_denoiser(replace(scene, guides=non_text))
            denoise = apply_classifier_free_guidance(unconditional, denoise, sampling.guidance or 0)
        template = self.codec.diffused(scene).expand(-1, self.codec.channels, -1, -1)
        if sampling.steps == 1 and self.schedule.ends_in_pure_noise:
            initial_noise = template.new_zeros(template.shape)  # it would be multiplied by zero
        else:
            initial_noise = noise.sample_normal(template, 0, self.codec.stride)
        seeds = map(noise.get_seed, range(len(template)))
        x0 = run_sampler(
            denoise, self.schedule, initial_noise, sampling.steps, sampling.scheduler, seeds
        )
        return self.render(scene, x0, noise, sampling)

    def forward(
        self, scene: Scene, truth: Tensor, noise: Noise, timestep: Tensor, grain: bool = True
    ) -> Step:
        """Runs the forward pass of a training step.

        Args:
            scene: The model's input.
            truth: The ground truth, RGB (batch, 3, height, width) in [0, 1].
            noise: The source of all randomness.
            timestep: Integers (batch,) in [0, schedule.timesteps).
            grain: Whether the predicted image includes the grain stage's output.

        Returns:
            The inputs of the losses.
        """
        sampling = self.defaults if grain else replace(self.defaults, texture=0.0)
        x0 = self.codec.encode(scene, truth)
        epsilon = noise.sample_normal(x0)
        noisy = self.schedule.add_noise(x0, epsilon, timestep)
        output = self.make_denoiser(scene)(noisy, timestep)
        if not output.requires_grad:  # only a conditioner is trained, and its guide is absent
            output = output + 0 * sum(w.sum() for w in self.parameters() if w.requires_grad)
        x0_estimate, noise_estimate = self.schedule.predict_x0_and_noise(output, noisy, timestep)
        return Step(
            scene=scene,
            truth=truth,
            picture=scene.paste(self.render(scene, x0_estimate, noise, sampling)),
            clean=x0,
            clean_estimate=x0_estimate,
            noise=epsilon,
            noise_estimate=noise_estimate,
            diffused=self.codec.diffused(scene),
            timestep=timestep,
            schedule=self.schedule,
        )
