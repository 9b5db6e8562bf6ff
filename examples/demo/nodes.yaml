# No kubelet runs behind these, so they state their own status.
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels: {pool: shop, billing: standard}
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels: {pool: shop, billing: standard}
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-3
  labels: {pool: lab, billing: standard}
status:
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-4
  labels: {pool: platform, billing: standard}
status:
  conditions: [{type: Ready, status: "True"}]
