sources:
  torch: {git: "https://git.invalid/torch", ref: main}
  triton: {git: "https://git.invalid/triton", ref-from: {source: torch, files: [triton.txt]}}
images:
  bundle: {target: bundle}
  locked:
    args: {VERSION: "{{.Sources.torch.Version}}"}
    contexts: {torch: "source:torch", triton: "source:triton"}
