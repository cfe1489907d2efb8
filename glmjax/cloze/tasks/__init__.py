"""The cloze tasks, as data. To add one, put a `Task` into `TASKS`.

Released checkpoints depend on each space in the patterns, and on where one part ends and the next begins.
"""

from glmjax.cloze.tasks.multitask import MULTI_TASK
from glmjax.cloze.tasks.superglue import SUPERGLUE
from glmjax.cloze.tasks.types import BLANK, CandidateTexts, Pattern, Task, candidates, cut

TASKS: dict[str, Task] = MULTI_TASK | SUPERGLUE

__all__ = ["BLANK", "TASKS", "CandidateTexts", "Pattern", "Task", "candidates", "cut"]
