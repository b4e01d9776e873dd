---
apiVersion: v1
kind: Namespace
metadata:
  name: azure-node-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: azure-node-agent:rollout
  namespace: azure-node-agent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: azure-node-agent:rollout
  namespace: azure-node-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: azure-node-agent:rollout
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
