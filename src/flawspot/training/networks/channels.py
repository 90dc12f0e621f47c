"""Which layers share their channels, and so must lose them together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn


@dataclass(eq=False)
class Group:
    carriers: list[nn.Conv2d | nn.BatchNorm2d] = field(default_factory=list)  # one output each
    takers: dict[nn.Conv2d, nn.BatchNorm2d | None] = field(default_factory=dict)  # with its norm

    @property
    def size(self) -> int:
        return len(self.carriers[0].weight)

    def keep(self, kept: Tensor, stand_ins: Mapping[nn.Conv2d, Tensor] | None = None) -> None:
        """`stand_ins` (channels, kept) tell each taker how to make every channel of those kept."""
        for taker in self.takers:
            weight = taker.weight.data
            if stand_ins:
                taker.weight.data = torch.einsum("oihw,ik->okhw", weight, stand_ins[taker])
            else:
                taker.weight.data = weight[:, kept]
            taker.weight.data, taker.in_channels = taker.weight.data.contiguous(), len(kept)
        for layer in self.carriers:
            for tensor in (*layer.parameters(), *layer.buffers()):
                if tensor.ndim:
                    tensor.data = tensor.data[kept]
            if isinstance(layer, nn.BatchNorm2d):
                layer.num_features = len(kept)
            else:
                layer.out_channels = len(kept)
                if layer.groups > 1:
                    layer.in_channels = layer.groups = len(kept)


class _Convolutions(nn.Module):
    """A network without its box decoding, which cannot be traced."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.backbone, self.neck, self.head = network.backbone, network.neck, network.head

    def forward(self, image: Tensor) -> Any:
        return self.head.outputs(self.neck(self.backbone(image)))


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return isinstance(m, nn.BatchNorm2d) or super().is_leaf_module(m, module_qualified_name)


def channel_groups(network: nn.Module) -> dict[str, Group]:
    """Each group that may shrink, by the name of its first layer. For the family of `fast`."""
    root = _Convolutions(network)
    names = {layer: name for name, layer in root.named_modules()}
    groups: dict[fx.Node, Group] = {}

    def layer_of(node: fx.Node) -> nn.Module | None:
        return root.get_submodule(str(node.target)) if node.op == "call_module" else None

    *nodes, _ = _Tracer().trace(root).nodes
    for node in nodes:
        layer, (group, *added) = (
            layer_of(node),
            [groups[n] for n in node.all_input_nodes] or [Group()],
        )
        for other in set(added) - {group}:
            group.carriers += other.carriers
            group.takers |= other.takers
            groups = {n: group if g is other else g for n, g in groups.items()}
        if isinstance(layer, nn.Conv2d) and layer.groups == 1:
            after = layer_of(next(iter(node.users)))
            group.takers[layer] = after if isinstance(after, nn.BatchNorm2d) else None
            group = Group()
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d):
            group.carriers.append(layer)
        groups[node] = group
    inner = (g for g in dict.fromkeys(groups.values()) if g.carriers and g.takers)
    return {
        min(names[layer] for layer in g.carriers if isinstance(layer, nn.Conv2d)): g for g in inner
    }


def cut_to(network: nn.Module, channels: Mapping[str, int]) -> None:
    """Keep the first few of each group that is named: for a network whose weights come later."""
    groups = channel_groups(network)
    for name, size in channels.items():
        groups[name].keep(torch.arange(groups[name].size)[:size])
