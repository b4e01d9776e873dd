---
apiVersion: v1
kind: Namespace
metadata:
  name: azure-node-agent
---
# A node's own user may write no Lease but its heartbeat, so nodes act as this account.
# It need not exist, and then has no token.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: act-as-rollout
  namespace: azure-node-agent
rules:
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [rollout]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: act-as-rollout
  namespace: azure-node-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: act-as-rollout
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:nodes
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rollout
  namespace: azure-node-agent
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rollout
  namespace: azure-node-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rollout
subjects:
  - kind: ServiceAccount
    name: rollout
    namespace: azure-node-agent
