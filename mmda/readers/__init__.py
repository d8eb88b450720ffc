"""From label files and image folders to checked :class:`~mmda.records.ImageSet` records, without torch.

Each format is a module with ``read(spec)`` for its labels and ``list_images(spec)`` for its images alone.
"""
