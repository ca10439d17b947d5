"""A short film of a policy, inside the page."""

import io

from PIL import Image

from tutelage.core.words import counted
from tutelage.envs.episodes import turns
from tutelage.envs.make import EnvSettings
from tutelage.envs.rendering import rendering_stepper
from tutelage.envs.video.film import Camera
from tutelage.judge.greedy import check_fits_env, greedy_controller
from tutelage.nets.trained import Trained
from tutelage.reporting import markup
from tutelage.reporting.markup import Content, Html, tag

SECONDS, FPS, PIXELS, MAX_BYTES = 10, 25, 420, 750_000

SEED = 1000
"""As `evaluate` starts."""


def clip(title: Content, trained: Trained, env: EnvSettings) -> Html:
    """The start of one episode. A reader who has asked for less motion sees its first frame."""
    film, rewards = io.BytesIO(), []
    with rendering_stepper(env) as stepper:
        check_fits_env(trained.blueprint, stepper)
        with Camera(stepper, film, "webp", FPS, PIXELS) as camera:
            for _, (_, _, outcome, _) in turns(
                stepper, camera.watching(greedy_controller(trained)), 1, SEED
            ):
                rewards.append(float(outcome.reward.sum()))
                if camera.seconds >= SECONDS:
                    break
    steps = camera.cut_to(MAX_BYTES)
    moving, still = markup.address("webp", film.getvalue()), io.BytesIO()
    Image.open(film).save(still, "WEBP")
    calm = markup.address("webp", still.getvalue())
    picture = tag(
        "picture.clip",
        tag("source", media="(prefers-reduced-motion: reduce)", srcset=calm),
        tag("img", src=moving, alt=f"The policy acting in {env.name}"),
    )
    length = counted(steps, "step")
    ended = steps == len(rewards) and (outcome.terminated | outcome.truncated).any()
    part = f"A whole episode: {length}" if ended else f"The first {length} of an episode"
    return markup.figure(title, picture, f"{part}, return {markup.number(sum(rewards[:steps]))}")
