"""The optional text embedder, and training the cluster and prefill routers."""
