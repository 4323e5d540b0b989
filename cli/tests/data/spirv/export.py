"""Exports taichi-VERSION.tcm with the installed Taichi, and writes what Taichi itself computes.

Taichi 1.4.1, 1.6.0 and 1.7.4 made the archives here, on lavapipe, and gave the same results.

    TI_SKIP_VERSION_CHECK=ON python export.py
"""

import json

import numpy as np
import taichi as ti

ti.init(arch=ti.vulkan, offline_cache=False, enable_fallback=False)
name = "taichi-{}.{}".format(*ti.__version__)
heat = ti.field(ti.f32, shape=64)
wind = ti.Vector.field(2, ti.i32, shape=(8, 4))
Plane = ti.types.ndarray(dtype=ti.f32, ndim=2)
Line = ti.types.ndarray(ndim=1)
Canvas = ti.types.rw_texture(num_dimensions=2, fmt=ti.Format.r32f, lod=0)
Picture = ti.types.texture(num_dimensions=2)


@ti.kernel
def fill(base: ti.i32, step: ti.f32):
    for i in heat:
        heat[i] = base + step * i
    for i, j in wind:
        wind[i, j] = ti.Vector([i + base, j * base])


@ti.kernel
def weigh() -> ti.i32:
    total = 0
    for i, j in wind:
        total += wind[i, j].x * wind[i, j].y + ti.cast(heat[i * 4 + j], ti.i32)
    return total


@ti.kernel
def shift(points: Line, plane: Plane, by: ti.f32):
    for i, j in plane:
        plane[i, j] = plane[i, j] * by + points[i].z + j


@ti.kernel
def paint(canvas: Canvas, plane: Plane):
    for i, j in plane:
        canvas.store(ti.Vector([i, j]), ti.Vector([plane[i, j] + 1.0, 0.0, 0.0, 0.0]))


@ti.kernel
def develop(picture: Picture, plane: Plane):
    for i, j in plane:
        plane[i, j] = 2.0 * picture.fetch(ti.Vector([i, j]), 0).x


@ti.kernel
def wide(factor: ti.i64, counts: Line):
    for i in counts:
        counts[i] = counts[i] * factor + i


plane = ti.ndarray(ti.f32, (4, 3))
points = ti.ndarray(ti.math.vec3, 4)
counts = ti.ndarray(ti.i64, 5)
texture = ti.Texture(ti.Format.r32f, (4, 3))

Arg, Kind = ti.graph.Arg, ti.graph.ArgKind
plane_arg = Arg(Kind.NDARRAY, "plane", ti.f32, ndim=2)
if ti.__version__ >= (1, 6):
    canvas_arg = Arg(Kind.RWTEXTURE, "canvas", fmt=ti.Format.r32f, ndim=2)
    picture_arg = Arg(Kind.TEXTURE, "picture", ndim=2)
else:
    canvas_arg = Arg(Kind.RWTEXTURE, "canvas", channel_format=ti.f32, shape=(4, 3), num_channels=1)
    picture_arg = Arg(Kind.TEXTURE, "picture", channel_format=ti.f32, shape=(4, 3), num_channels=1)
builder = ti.graph.GraphBuilder()
builder.dispatch(paint, canvas_arg, plane_arg)
builder.dispatch(develop, picture_arg, plane_arg)
graph = builder.compile()

module = ti.aot.Module(caps=["spirv_has_int64"])
module.add_field("heat", heat)
module.add_field("wind", wind)
module.add_kernel(fill)
module.add_kernel(weigh)
module.add_kernel(shift, template_args={"points": points, "plane": plane})
module.add_kernel(wide, template_args={"counts": counts})
module.add_graph("round", graph)
module.archive(name + ".tcm")

results = {}
fill(3, 0.5)
results["heat"], results["wind"], results["weigh"] = heat.to_numpy(), wind.to_numpy(), np.array(weigh())
plane.from_numpy(np.arange(12, dtype=np.float32).reshape(4, 3))
points.from_numpy(np.arange(12, dtype=np.float32).reshape(4, 3))
shift(points, plane, 1.5)
results["shift"] = plane.to_numpy()
counts.from_numpy(np.arange(5, dtype=np.int64))
wide(5_000_000_000, counts)
results["wide"] = counts.to_numpy()
plane.from_numpy(np.arange(12, dtype=np.float32).reshape(4, 3))
graph.run({"canvas": texture, "picture": texture, "plane": plane})
results["round"] = plane.to_numpy()
with open("taichi-results.json", "w") as file:
    print(json.dumps({key: value.ravel().tolist() for key, value in results.items()}), file=file)
