"""Join a Flurry job with your own training code.

    for round in flurry.rounds(model, samples=len(data)):
        train_one_epoch(model)

`model` is a `torch.nn.Module` or a dict of arrays, and is changed in place.
"""

from flurry._library import Error, InvalidError, version
from flurry._model import save
from flurry._rounds import Round, Rounds, rounds

__version__ = version()
__all__ = ["Error", "InvalidError", "Round", "Rounds", "rounds", "save"]
