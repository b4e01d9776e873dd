            - name: AZURE_ENVIRONMENT_FILEPATH
              value: /etc/kubernetes/azurestackcloud.json
          args: [--use-instance-metadata=false, --cloud-config=/etc/kubernetes/azure.json]
          securityContext:
            runAsUser: 0
          volumeMounts:
            - {name: kubernetes, mountPath: /etc/kubernetes, readOnly: true}
            - {name: trust, mountPath: /etc/ssl/certs, readOnly: true}
      volumes:
        - name: kubernetes
          hostPath: {path: /etc/kubernetes}
        - name: trust
          hostPath: {path: /etc/ssl/certs}
