"""`LoaderMixin`: transformers' trainers on a `Loader`. Importing this package imports torch and transformers."""

from glmjax.core import checks

checks.extra("torch", "transformers")
checks.extra("transformers")
checks.extra("accelerate", "transformers")
