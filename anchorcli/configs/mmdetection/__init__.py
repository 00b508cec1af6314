"""The Python configs of MMDetection, and of projects built on it such as MMYOLO and SCRFD."""
