"""What a PyTorch user would write in place of each draft. Arguments are named as the kernel's; buffers are flat."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F


@dataclass(frozen=True)
class Peer:
    function: Callable[..., object]
    core: bool  # one of the twelve drafts that the techniques were first written for
    memory_bound: bool
    updates: tuple[str, ...]  # buffers that are both read and written, and so move twice


PEERS: dict[str, Peer] = {}


def peer(core=False, memory_bound=False, updates=()):
    def register(function):
        PEERS[function.__name__] = Peer(function, core, memory_bound, updates)

    return register


@peer(core=True)
def gemm(M, N, K, alpha, A, B, beta, C):
    return C.view(M, N).addmm_(A.view(M, K), B.view(K, N), beta=beta, alpha=alpha)


@peer(core=True)
def attn_scores(Q, Kt, scores, heads, seq, dim, scale):
    queries, keys = Q.view(heads, seq, dim), Kt.view(heads, seq, dim)
    return scores.view(heads, seq, seq).baddbmm_(queries, keys.transpose(1, 2), beta=0, alpha=scale)


@peer(core=True)
def conv2d(weight, batch, cin, cout, H, W, **buffers):
    return F.conv2d(buffers["in"].view(batch, cin, H, W), weight.view(cout, cin, 3, 3))


@peer(core=True)
def nbody(pos, acc, n, soft):
    bodies = pos.view(n, 4)
    apart = bodies[None, :, :3] - bodies[:, None, :3]
    pull = bodies[None, :, 3] * ((apart * apart).sum(2) + soft) ** -1.5
    return (apart * pull[:, :, None]).sum(1)


@peer(core=True, memory_bound=True)
def gemv(A, x, y, rows, cols):
    return A.view(rows, cols) @ x


@peer(core=True, memory_bound=True)
def softmax(x, y, rows, cols):
    return x.view(rows, cols).softmax(1)


@peer(core=True, memory_bound=True)
def layernorm(x, gain, bias, y, tokens, width, eps):
    return F.layer_norm(x.view(tokens, width), (width,), gain, bias, eps)


@peer(core=True, memory_bound=True)
def histogram(values, bins, n):
    return bins.add_(torch.bincount(values, minlength=256))


@peer(core=True, memory_bound=True)
def bias_gelu(x, bias, y, rows, cols):
    return F.gelu(x.view(rows, cols) + bias, approximate="tanh")


@peer(core=True, memory_bound=True)
def jacobi(u, next, ny, nx):
    u = u.view(ny, nx)
    next.view(ny, nx)[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


@peer(core=True, memory_bound=True)
def transpose(src, dst, rows, cols):
    return src.view(rows, cols).t().contiguous()


@peer(core=True, memory_bound=True, updates=("y",))
def saxpy(n, a, x, y):
    return y.add_(x, alpha=a)


@peer()
def gemm_bf16(A, B, C, M, N, K):
    return A.view(M, K) @ B.view(K, N)


@peer(memory_bound=True)
def column_sums(grad, db, height, width):
    return db.add_(grad.view(height, width).sum(0))


@peer(memory_bound=True)
def cross_entropy(logits, target, loss, n, vocab):
    return F.cross_entropy(logits.view(n, vocab), target.long(), reduction="none")


@peer(memory_bound=True)
def heat3d(t, t_new, nx, ny, nz, rate):
    t, inner = t.view(nz, ny, nx), slice(1, -1)
    around = t[inner, inner, :-2] + t[inner, inner, 2:] + t[inner, :-2, inner] + t[inner, 2:, inner]
    around = around + t[:-2, inner, inner] + t[2:, inner, inner]
    return t + F.pad(rate * (around - 6 * t[inner, inner, inner]), (1,) * 6)


@peer(memory_bound=True)
def max_pool(planes, H, W, size, stride, pad, **buffers):
    return F.max_pool2d(buffers["in"].view(1, planes, H, W), size, stride, pad)


@peer(memory_bound=True)
def permute(nchw, scale, nhwc, N, C, H, W):
    return (nchw.view(N, C, H, W).permute(0, 2, 3, 1) * scale).contiguous()


@peer(memory_bound=True, updates=("residual",))
def rmsnorm(out, residual, x, weight, batch, dim, eps):
    return F.rms_norm(residual.add_(x).view(batch, dim), (dim,), weight, eps)


@peer(memory_bound=True)
def row_argmax(logits, label, samples, classes):
    return logits.view(samples, classes).argmax(1)


@peer()
def dense_relu(x, W, bias, y, batch, inputs, outputs):
    return F.linear(x.view(batch, inputs), W.view(outputs, inputs), bias).relu_()


@peer()
def distances(q, p, dist, queries, points, dim):
    return torch.cdist(q.view(queries, dim), p.view(points, dim))


@peer()
def conv_strided(x, w, bias, y, N, C, H, W, R, stride, pad, **sizes):
    return F.conv2d(x.view(N, C, H, W), w.view(sizes["F"], C, R, R), bias, stride, pad)


@peer()
def nearest_point(to, nearest, gap, n, m, **buffers):
    return torch.cdist(buffers["from"].view(n, 3), to.view(m, 3)).min(1)


@peer()
def clamped_blur(image, taps, blurred, height, width):
    return F.conv2d(F.pad(image.view(1, 1, height, width), (2, 2, 2, 2), mode="replicate"), taps.view(1, 1, 5, 5))


@peer(memory_bound=True)
def tone_map(rgb, gray, pixels, exposure):
    red, green, blue = rgb.view(pixels, 3).unbind(1)
    light = (0.2126 * red + 0.7152 * green + 0.0722 * blue) / 255 * exposure
    return torch.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


@peer()
def nearest_centroid(data, centroids, label, points, clusters, dims):
    return torch.cdist(data.view(points, dims), centroids.view(clusters, dims)).argmin(1)


@peer()
def potential(atoms, field, side, count, spacing):
    x, y, z, charge = atoms.view(count, 4).unbind(1)
    grid = torch.arange(side, device=atoms.device)[:, None] * spacing
    return (((x - grid) ** 2)[None] + ((y - grid) ** 2 + z * z + 0.01)[:, None]).rsqrt() @ charge


@peer(memory_bound=True)
def channel_norm(outp, rstd, inp, gamma, B, T, C):
    return torch.native_layer_norm(inp.view(B * T, C), (C,), gamma, None, 1e-5)


@peer()
def batched_matmul(lhs, rhs, res, batches, m, n, depth):
    return lhs.view(batches, depth, m).transpose(1, 2) @ rhs.view(batches, depth, n)


@peer(memory_bound=True)
def swiglu(packed, gated, tokens, hidden):
    gate, up = packed.view(tokens, 2 * hidden).chunk(2, 1)
    return F.silu(gate) * up


@peer(memory_bound=True)
def vecmat(x, A, y, inputs, outputs):
    return x @ A.view(inputs, outputs)


@peer()
def conv1d(signal, filter, bias, result, batch, cin, cout, len, taps, gap):
    return F.conv1d(signal.view(batch, cin, len), filter.view(cout, cin, taps), bias, dilation=gap)


@peer()
def weight_grad(dw, dy, x, rows, in_dim, out_dim):
    return torch.mm(dy.view(rows, out_dim).t(), x.view(rows, in_dim), out=dw.view(out_dim, in_dim))


@peer()
def conv_nhwc(img, filt, bias, out, B, H, W, Ci, Co):
    images, filters = img.view(B, H, W, Ci).permute(0, 3, 1, 2), filt.view(3, 3, Ci, Co).permute(3, 2, 0, 1)
    return F.leaky_relu(F.conv2d(images, filters, bias, padding=1), 0.1)


@peer(memory_bound=True)
def group_norm(x, y, gamma, beta, N, C, HW, G, eps):
    return F.group_norm(x.view(N, C, HW), G, gamma, beta, float(eps))


@peer(memory_bound=True)
def rope(q, cosines, sines, out, T, heads, D):
    (low, high), c, s = q.view(T, heads, D).chunk(2, -1), cosines.view(T, 1, -1), sines.view(T, 1, -1)
    return torch.cat((low * c - high * s, high * c + low * s), -1)


@peer(memory_bound=True)
def channel_softmax(x, y, N, C, HW):
    return x.view(N, C, HW).softmax(1)


@peer(memory_bound=True)
def sobel(img, mag, w, h):
    padded = F.pad(img.view(h, w), (1, 1, 1, 1))
    across, down = padded[:, 2:] - padded[:, :-2], padded[2:] - padded[:-2]
    return torch.hypot(across[:-2] + 2 * across[1:-1] + across[2:], down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:])
