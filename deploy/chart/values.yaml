# Dense FP16 TFLOPS of card models that the built-in table lacks, or that you rate otherwise.
# A name matches by whole words, in any case. Example: {"RTX 5080": 112.6}
cardModels: {}

webhook:
  # Where the API server finds a webhook that runs outside the cluster, as https://HOST:PORT.
  # Empty uses the Service gpuweave-webhook.
  url: ""
