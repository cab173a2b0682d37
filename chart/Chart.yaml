apiVersion: v2
name: headroom
description: A kube-scheduler extender that places pods by the free space of node-local storage
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
keywords: [scheduler, storage, lvm]
annotations:
  artifacthub.io/license: Apache-2.0
