"""Images that stay on disk until a batch needs them."""


class ImageFiles: ...


class Normalized: ...
