apiVersion: v2
name: nigari
description: A nigari cluster, which plans and applies OpenTofu configurations on many workers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
