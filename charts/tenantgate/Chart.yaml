apiVersion: v2
name: tenantgate
description: Shows each tenant their part of a shared Kubernetes cluster
type: application
version: 0.2.0
appVersion: 0.2.0
keywords: [multi-tenancy, proxy, capsule]
