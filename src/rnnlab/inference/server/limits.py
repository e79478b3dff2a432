"""The limits on a request. docs/serving.md states them."""

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_INPUTS = 1024
MAX_TEXT_LENGTH = 100_000  # characters in an input or a prompt
MAX_TRANSDUCE_LENGTH = 1000  # characters; attention takes quadratic time
MAX_IMAGE_PIXELS = 25_000_000
MAX_GENERATED_TOKENS = 5000
MAX_QUEUED_REQUESTS = 256
BODY_TIMEOUT_SECONDS = 30
SHUTDOWN_TIMEOUT_SECONDS = 60
