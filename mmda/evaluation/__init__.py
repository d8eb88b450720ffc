"""Average precision under the COCO and PASCAL VOC definitions. Only ``metric`` imports MMEngine."""
