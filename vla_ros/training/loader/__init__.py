"""FrameSkipDataset: from bags and tables, through a cache, to samples."""
