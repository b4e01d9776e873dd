---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cloud-node-manager
  namespace: kube-system
spec:
  selector:
    matchLabels:
      k8s-app: cloud-node-manager
  template:
    metadata:
      labels:
        k8s-app: cloud-node-manager
    spec:
      serviceAccountName: cloud-node-manager
      imagePullSecrets: $PULL_SECRETS # if private
      priorityClassName: system-node-critical
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      # It is what takes the "uninitialized" taint off a node, whatever others the node has.
      tolerations:
        - operator: Exists
      containers:
        - name: cloud-node-manager
          image: $IMAGE
          command: [cloud-node-manager, --node-name=$(NODE_NAME)]
          resources:
            requests: {cpu: 50m, memory: 50Mi}
            limits: {memory: 512Mi}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: AZURE_ENVIRONMENT_FILEPATH # if stack
              value: /etc/kubernetes/azurestackcloud.json # if stack
          args: [--use-instance-metadata=false, --cloud-config=/etc/kubernetes/azure.json] # if stack
          securityContext: # if stack
            runAsUser: 0 # if stack
          volumeMounts: # if stack
            - {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true} # if stack
            - {name: trust, mountPath: /etc/ssl/certs, readOnly: true} # if stack
      volumes: # if stack
        - name: kubernetes # if stack
          hostPath: {path: /etc/kubernetes} # if stack
        - name: trust # if stack
          hostPath: {path: /etc/ssl/certs} # if stack
