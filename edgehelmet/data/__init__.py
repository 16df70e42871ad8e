"""Labelled sets in Pascal VOC, YOLO and COCO layout, behind one Dataset."""

from edgehelmet.data.dataset import Dataset, Sample

__all__ = ["Dataset", "Sample"]
