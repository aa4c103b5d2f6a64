"""The 3D scene and its pictures, without Qt."""
