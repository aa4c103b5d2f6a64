"""VTK's actors for fibers, planes and marks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyvista as pv
from vtkmodules.vtkRenderingAnnotation import vtkAnnotatedCubeActor
from vtkmodules.vtkRenderingCore import vtkCoordinate, vtkProp, vtkTextActor

from fibseg.render.anatomy import cut
from fibseg.render.blending import ShownImage, blended
from fibseg.render.marks import BACKGROUND, Body, Path3D
from fibseg.render.slicing import sampled
from fibseg.render.strands import Strands
from fibseg.render.surfaces import cage_of, mesh_of
from fibseg.render.upright import turned

FRONT_DEPTH = 0.02  # marks in front of all else are squeezed into this share of the depth range

_DASH_MM = 3.0
_AMBIENT, _DIFFUSE, _DIMMED = 0.25, 0.85, 0.42

# A line has no normal, so its points carry its tangent. It is brightest across the view.
_LIT_LINES = """
  vec3 along = normalize(normalVCVSOutput);
  vec3 normalVCVSOutput = normalize(vec3(0.0, 0.0, 1.001) - along * along.z);
"""
_IN_FRONT = """
  //VTK::PositionVC::Impl
  gl_Position.z = (gl_Position.z + gl_Position.w + {back}) * {share} - gl_Position.w;
"""
# Glass is clear where it faces the eye, so that only its rim shows.
_GLASS = """
  //VTK::Light::Impl
  gl_FragData[0].a *= 0.06 + pow(1.0 - abs(normalVCVSOutput.z), 2.5);
"""


class FiberActor:
    """One mesh, which is recoloured in place. A fiber is hidden by an alpha of 0."""

    def __init__(self, strands: Strands) -> None:
        self.strands = strands
        self._style: tuple[bool, float, bool] | None = None
        self.mesh = pv.PolyData()
        self.mesh.points = strands.points
        order: np.ndarray = np.arange(len(strands.points))
        cells = pv.CellArray.from_arrays(strands.offsets, order, deep=True)
        self.mesh.SetLines(cells)
        self.mesh.point_data.active_normals = strands.tangents
        self.mesh.point_data["rgba"] = np.zeros((len(strands.points), 4), np.uint8)
        self.actor = _actor(self.mesh, ambient=_AMBIENT, diffuse=_DIFFUSE)
        self.actor.mapper.SetScalarVisibility(True)
        self.actor.mapper.SetColorModeToDirectScalars()
        self.actor.ForceOpaqueOn()

    def paint(self, rgba: np.ndarray) -> None:
        colors: np.ndarray = self.mesh.point_data["rgba"]
        colors[:] = rgba

    def set_style(self, *, tubes: bool, width: float, in_front: bool) -> None:
        if self._style == (tubes, width, in_front):
            return
        self._style = tubes, width, in_front
        self.actor.prop.render_lines_as_tubes = tubes
        self.actor.prop.line_width = width
        shaders = self.actor.GetShaderProperty()
        shaders.ClearAllShaderReplacements()
        if in_front:
            _bring_to_front(self.actor, back=1.0)
        if not tubes:
            shaders.AddFragmentShaderReplacement("//VTK::Normal::Impl", True, _LIT_LINES, False)


def dim(actor: Any, dimmed: bool) -> None:
    """Darken the actor of fibers or of an opaque surface, or light it as usual."""
    share = _DIMMED if dimmed else 1.0
    actor.prop.ambient, actor.prop.diffuse = share * _AMBIENT, share * _DIFFUSE


def plane_actor(
    images: Sequence[ShownImage], axis: int, position: float, turn: np.ndarray
) -> pv.Actor:
    """The plane has the extent and the fineness of the lowest image."""
    values, points = cut(turned(images[0].volume, turn), axis, position)
    origin = points[0, 0] @ turn
    steps = points[[1, 0], [0, 1]] @ turn - origin
    pixels = np.empty((*values.shape[:2], 4), np.uint8)
    pixels[..., :3] = blended(
        images, lambda volume: sampled(volume, origin, steps, values.shape[:2])
    )
    pixels[..., 3] = 255 * (pixels[..., :3].max(axis=-1) > 4)  # air would hide the fibers
    quad = pv.PolyData(points[[0, 0, -1, -1], [0, -1, -1, 0]] @ turn, faces=[4, 0, 1, 2, 3])
    half = 0.5 / np.array(values.shape[1::-1])  # the corners are the centres of pixels
    quad.active_texture_coordinates = half + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (
        1 - 2 * half
    )
    actor = _actor(quad, color="white", lighting=False)
    actor.texture = pv.Texture(np.ascontiguousarray(pixels[::-1]))
    actor.texture.interpolate = True
    actor.ForceOpaqueOn()
    return actor


def body_actors(body: Body) -> list[vtkProp]:
    if body.look == "cage":
        if not len(ends := cage_of(body.shape)):
            return []
        wires = pv.line_segments_from_points(ends.reshape(-1, 3))
        return [_actor(wires, color=body.color, lighting=False)]
    points, faces, normals = mesh_of(body.shape)
    if not len(faces):
        return []
    mesh = pv.PolyData.from_regular_faces(points, faces)
    mesh.point_data.active_normals = normals
    ambient = 0.9 if body.look == "glass" else 0.25 if body.opacity == 1 else 0.45
    style = {"opacity": body.opacity, "ambient": ambient, "diffuse": 1.05 - ambient}
    actor = _actor(mesh, color=body.color, culling="back", **style)
    if body.colors is not None:
        mesh.point_data["rgb"] = body.colors
        actor.mapper.SetScalarVisibility(True)
        actor.mapper.SetColorModeToDirectScalars()
    if body.look == "glass":
        _glaze(actor)
    if not body.shows_through:
        return [actor]
    rim = _actor(mesh, color=body.color, culling="back", ambient=1.0, diffuse=0.01)
    rim.prop.opacity = min(1.6 * body.opacity, 0.9)
    _glaze(rim)
    _bring_to_front(rim, back=1.5)
    return [actor, rim]


def path_actors(paths: Sequence[Path3D], scale: float, text_scale: float) -> list[vtkProp]:
    """Return one mesh for each colour, since an actor for each of many links would be slow."""
    actors: list[vtkProp] = []
    for color in dict.fromkeys(path.color for path in paths):
        alike = [path for path in paths if path.color == color]
        mesh = pv.line_segments_from_points(np.concatenate([_piece_ends(path) for path in alike]))
        if dots := [path.points[[0, -1]] for path in alike if path.dotted_ends]:
            first = mesh.n_points
            mesh.points = np.concatenate([mesh.points, *dots])
            mesh.verts = pv.CellArray.from_regular_cells([[n] for n in range(first, mesh.n_points)])
        for shade, rim, back in (("black", 3, 0.02), (color, 0, 0.0)):  # a rim sets it off
            sizes = {"line_width": (3 + rim) * scale, "point_size": (8 + rim) * scale}
            actor = _actor(mesh, color=shade, lighting=False, **sizes)
            _bring_to_front(actor, back)
            actors.append(actor)
    return actors + [_label(path, text_scale) for path in paths if path.label]


def text_actor(text: str, size: float, color: str) -> vtkTextActor:
    actor = vtkTextActor()
    actor.SetInput(text)
    font = actor.GetTextProperty()
    font.SetFontSize(round(size))
    font.SetColor(pv.Color(color).float_rgb)
    font.SetBold(True)
    font.SetBackgroundColor(pv.Color(BACKGROUND).float_rgb)
    font.SetBackgroundOpacity(0.8)
    font.SetJustificationToCentered()
    font.SetVerticalJustificationToCentered()
    return actor


def cube_actor() -> vtkAnnotatedCubeActor:
    cube = vtkAnnotatedCubeActor()
    cube.SetFaceTextScale(0.6)
    cube.SetZFaceTextRotation(90)
    cube.SetTextEdgesVisibility(False)
    cube.GetCubeProperty().SetColor(0.3, 0.34, 0.41)
    cube.GetCubeProperty().SetAmbient(0.3)
    for face in ("XPlus", "XMinus", "YPlus", "YMinus", "ZPlus", "ZMinus"):
        getattr(cube, f"Get{face}FaceProperty")().SetLighting(False)
    return cube


def _piece_ends(path: Path3D) -> np.ndarray:
    points = np.asarray(path.points, float)
    if not path.dashed:
        return np.repeat(points, 2, axis=0)[1:-1]
    dashes = np.clip(np.linalg.norm(points[-1] - points[0]) / _DASH_MM, 2, 100)
    along = np.linspace(0, len(points) - 1, 2 * int(dashes))
    return np.stack([np.interp(along, np.arange(len(points)), axis) for axis in points.T], axis=1)


def _label(path: Path3D, scale: float) -> vtkTextActor:
    label = text_actor(f" {path.label} ", 14 * scale, path.color)
    label.GetTextProperty().SetJustificationToLeft()
    label.GetTextProperty().SetVerticalJustificationToBottom()
    place = label.GetPositionCoordinate()
    place.SetCoordinateSystemToDisplay()
    place.SetValue(8 * scale, 6 * scale)  # beside the path, so as not to cover it
    place.SetReferenceCoordinate(anchor := vtkCoordinate())
    anchor.SetCoordinateSystemToWorld()
    anchor.SetValue(*path.points[(len(path.points) - 1) // 2])
    return label


def _glaze(actor: pv.Actor) -> None:
    shaders = actor.GetShaderProperty()
    shaders.AddFragmentShaderReplacement("//VTK::Light::Impl", True, _GLASS, False)


def _bring_to_front(actor: pv.Actor, back: float) -> None:
    code = _IN_FRONT.format(back=back, share=FRONT_DEPTH)
    shaders = actor.GetShaderProperty()
    shaders.AddVertexShaderReplacement("//VTK::PositionVC::Impl", True, code, False)


def _actor(mesh: pv.PolyData, **style: object) -> pv.Actor:
    mapper = pv.DataSetMapper(mesh)
    mapper.SetScalarVisibility(False)
    actor = pv.Actor(mapper=mapper)
    actor.prop.interpolation = "gouraud"
    for name, value in style.items():
        setattr(actor.prop, name, value)
    return actor
