---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: cloud-node-manager-windows
  namespace: kube-system
spec:
  selector:
    matchLabels:
      k8s-app: cloud-node-manager-windows
  template:
    metadata:
      labels:
        k8s-app: cloud-node-manager-windows
    spec:
      serviceAccountName: cloud-node-manager
      imagePullSecrets: $PULL_SECRETS # if private
      priorityClassName: system-node-critical
      hostNetwork: true # if hostProcess
      securityContext:
        windowsOptions:
          hostProcess: true # if hostProcess
          runAsUserName: NT AUTHORITY\SYSTEM # if hostProcess
          runAsUserName: ContainerAdministrator # if isolated
      nodeSelector:
        kubernetes.io/os: windows
      # It is what takes the "uninitialized" taint off a node, whatever others the node has.
      tolerations:
        - operator: Exists
      containers:
        - name: cloud-node-manager
          image: $IMAGE
          command:
            - '%CONTAINER_SANDBOX_MOUNT_POINT%/cloud-node-manager.exe' # if hostProcess
            - /cloud-node-manager.exe # if isolated
            - --node-name=$(NODE_NAME)
            - --kubeconfig=$KUBECONFIG # if kubeconfig
            - --use-instance-metadata=false # if stack
            - --cloud-config=$CLOUD_CONFIG # if stack
          resources:
            requests: {cpu: 50m, memory: 50Mi}
            limits: {memory: 512Mi}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: KUBERNETES_SERVICE_HOST # if endpoint
              value: $API_HOST # if endpoint
            - name: KUBERNETES_SERVICE_PORT # if endpoint
              value: $API_PORT # if endpoint
            - name: AZURE_ENVIRONMENT_FILEPATH # if stack
              value: $CLOUD_ENVIRONMENT # if stack
          volumeMounts:
            - name: kubernetes
              mountPath: $DIR
              readOnly: true
      volumes:
        - name: kubernetes
          hostPath:
            path: $DIR
            type: Directory
