---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: azure-node-agent:cloud-config-reader
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [azure-cloud-provider]
    verbs: [get]
---
# A ClusterRoleBinding would also reach Secrets of that name in other namespaces.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: azure-node-agent:cloud-config-reader
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: azure-node-agent:cloud-config-reader
subjects:
  - kind: ServiceAccount
    name: azure-cloud-provider
    namespace: kube-system
