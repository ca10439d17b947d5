"""A pretrained encoder's last feature map, from timm or Transformers, with the channels last."""

import sys

import numpy as np
import torch

_, name, pictures, out = sys.argv
mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])
x = torch.from_numpy((np.load(pictures) / np.float32(255) - mean) / deviation).permute(0, 3, 1, 2)
with torch.no_grad():
    if name.startswith("timm/"):
        import timm

        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        found = model.forward_features(x).permute(0, 2, 3, 1)
    else:
        import transformers

        tokens = transformers.AutoModel.from_pretrained(name).eval()(x).last_hidden_state
        found = tokens[:, 1:].reshape(len(x), x.shape[2] // 14, x.shape[3] // 14, -1)
np.save(out, found.numpy())
print(out)
