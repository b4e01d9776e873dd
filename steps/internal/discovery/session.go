package discovery

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/rest"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"sigs.k8s.io/yaml"

	"azure-node-agent/agent/cluster/kubeapi"
	"azure-node-agent/agent/fault"
)

const kubeletConfigPath = "/api/v1/namespaces/kube-system/configmaps/kubelet-config"

// Session asks a verified cluster what a join needs to know. Only NodeCertificate changes anything there. Its
// methods may be called concurrently.
type Session struct {
	client      *kubeapi.Client
	cluster     Cluster
	credentials Credentials
	// user names the credentials in errors.
	user string
}

// Connect sends nothing yet.
func Connect(cluster Cluster, credentials Credentials) (*Session, error) {
	token := credentials.Token.Reveal()
	keys := rest.TLSClientConfig{
		CAData: []byte(cluster.CA), CertData: credentials.Cert, KeyData: []byte(credentials.Key.Reveal()),
	}
	client, err := kubeapi.New(&rest.Config{Host: cluster.Server, BearerToken: token, TLSClientConfig: keys})
	if err != nil {
		return nil, fault.New(fault.Discovery, "cannot use the credentials for %s: %w", cluster.Server, err).
			Fix("correct the discovery file's user")
	}
	user := "the discovery file's user"
	if id, _, _ := strings.Cut(token, "."); bootstraputil.IsValidBootstrapToken(token) {
		user = "TLS bootstrap token " + id
	} else if credentials.Claims != nil {
		user = "managed identity " + credentials.Claims.ObjectID
	}
	return &Session{client: client, cluster: cluster, credentials: credentials, user: user}, nil
}

// Close drops the connections.
func (s *Session) Close() { s.client.Close() }

// get reads what a node can do without, and believes a refusal only from a server that is ready. One that
// is starting forbids everything until it has read its RBAC rules.
func (s *Session) get(ctx context.Context, path string, into any) error {
	if err := s.client.Get(ctx, path, into); !kubeapi.IsForbidden(err) {
		return err
	}
	switch err := s.client.Get(ctx, "/readyz", nil); {
	case kubeapi.IsForbidden(err):
		// Not wrapped, or it would pass for the object's own refusal.
		return kubeapi.Transient(fault.New(fault.APIServerAuth, "the API server at %s forbids %s even /readyz",
			s.client.Server(), s.user).
			Fix("unless it was only starting, restore the ClusterRoleBinding system:public-info-viewer"))
	case err != nil && !kubeapi.IsNotFound(err):
		return err
	}
	return s.client.Get(ctx, path, into)
}

// CheckBootstrap finds out now what kubelet would only log: that it cannot ask for a certificate.
func (s *Session) CheckBootstrap(ctx context.Context) error {
	allowed, err := s.mayRequest(ctx, "")
	switch {
	case kubeapi.IsUnauthorized(err):
		return s.Rejected(ctx)
	case kubeapi.IsDown(err):
		return err
	case err == nil && allowed != nil && !*allowed:
		remedy := "bind one of its groups to the ClusterRole system:node-bootstrapper"
		if s.credentials.Claims != nil {
			remedy = "apply what `agent manifests` prints for this config"
		}
		return fault.New(fault.APIServerAuth, "%s may not ask %s for a certificate", s.user, s.client.Server()).
			Fix("%s", remedy)
	}
	// Any other failure says nothing about the credentials. It may be a webhook that lacks a node to run on.
	return nil
}

// mayRequest asks whether the user may create signing requests, or one of their subresources. Nil is no answer.
func (s *Session) mayRequest(ctx context.Context, subresource string) (*bool, error) {
	question := fmt.Sprintf(`{"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview",
		"spec": {"resourceAttributes": {"verb": "create", "group": "certificates.k8s.io",
			"resource": "certificatesigningrequests", "subresource": %q}}}`, subresource)
	var review struct{ Status struct{ Allowed *bool } }
	err := s.client.Create(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", json.RawMessage(question),
		&review)
	return review.Status.Allowed, err
}

// Rejected is the error for bootstrap credentials that the server does not know. It may pass: the
// token's source can be given a new one.
func (s *Session) Rejected(ctx context.Context) error {
	if s.credentials.Claims != nil {
		return s.rejectedIdentity(ctx)
	}
	remedy := fixToken + "; the API server needs --enable-bootstrap-token-auth"
	if plugin := s.credentials.Plugin; plugin != nil {
		remedy = "check that the API server has an authenticator for what " + plugin.Command + " gives"
	}
	return kubeapi.Transient(fault.New(fault.APIServerAuth,
		"the API server at %s rejects %s: it is unknown or has expired", s.client.Server(), s.user).
		Fix("%s", remedy))
}

// CheckName refuses the name of a Ready node, unless that node is this VM before a reimage.
func (s *Session) CheckName(ctx context.Context, name, providerID string) error {
	type condition struct{ Type, Status string }
	var node struct {
		Spec   struct{ ProviderID string }
		Status struct{ Conditions []condition }
	}
	if err := s.get(ctx, "/api/v1/nodes/"+name, &node); err != nil && !isHidden(err) {
		return err
	}
	if !slices.Contains(node.Status.Conditions, condition{"Ready", "True"}) ||
		providerID != "" && strings.EqualFold(node.Spec.ProviderID, providerID) {
		return nil
	}
	return fault.New(fault.Discovery, "the cluster already has a Ready node named %s", name).
		Fix("set another node.name; or, if that node is gone, run `kubectl delete node %s`", name)
}

// KubeletConfig returns the cluster's KubeletConfiguration as JSON, or nil if it shows none.
func (s *Session) KubeletConfig(ctx context.Context) (json.RawMessage, error) {
	var found configMap
	err := s.get(ctx, kubeletConfigPath, &found)
	if isHidden(err) {
		err = s.versionedKubeletConfig(ctx, &found)
	}
	if isHidden(err) || err == nil && found.Data == nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	content, err := yaml.YAMLToJSON([]byte(found.Data["kubelet"]))
	if err != nil || !bytes.HasPrefix(content, []byte("{")) {
		return nil, fault.New(fault.Discovery,
			"the cluster's kubelet-config has no KubeletConfiguration under the key kubelet").
			Fix("correct that ConfigMap in kube-system")
	}
	return content, nil
}

// versionedKubeletConfig reads the name that kubeadm used until 1.24.
func (s *Session) versionedKubeletConfig(ctx context.Context, into *configMap) error {
	var version struct{ Minor string }
	if err := s.client.Get(ctx, "/version", &version); err != nil {
		return err
	}
	if minor, _ := strconv.Atoi(strings.TrimSuffix(version.Minor, "+")); minor > 0 && minor <= 24 {
		return s.client.Get(ctx, kubeletConfigPath+"-1."+strconv.Itoa(minor), into)
	}
	return nil
}

// CurrentCA returns ca with the authorities that cluster-info has gained, as during a rotation.
func (s *Session) CurrentCA(ctx context.Context, ca string) (string, error) {
	var info configMap
	if err := s.get(ctx, clusterInfoPath, &info); err != nil && !isHidden(err) {
		return "", err
	}
	// Like kubeadm, do without a cluster-info that is hidden or unusable.
	current, _ := published(s.client.Server(), info.Data[bootstrapapi.KubeConfigKey])
	return mergeBundles(ca, current.CA), nil
}
