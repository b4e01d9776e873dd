---
# Hashes, by which a node that is rejected finds out why. They grant nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: $NAME
  namespace: kube-public
data:
  tenants: $TENANTS
  audiences: $AUDIENCES
  identities: $IDENTITIES
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: azure-node-agent:admitted
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [$NAME]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: azure-node-agent:admitted
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: azure-node-agent:admitted
subjects:
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: system:unauthenticated
