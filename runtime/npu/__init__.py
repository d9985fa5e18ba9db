"""The `npu` device in torch, as a PrivateUse1 back end whose memory is the host's.

`registration` names the device when torch loads. The modules that import torch are loaded only
after that, so `import pypto_pro` never loads it.
"""
