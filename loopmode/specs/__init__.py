"""The operator's requirements and standing feedback."""
