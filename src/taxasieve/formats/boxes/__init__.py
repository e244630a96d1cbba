"""Frames with labelled boxes, as YOLO and COCO keep them."""
