package cluster

import (
	"context"
	"errors"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// pod is the part of a Pod that a drain needs.
type pod struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct{ Phase corev1.PodPhase }
}

func (p pod) String() string { return p.Namespace + "/" + p.Name }

// staysInDrain is true of a pod that belongs to the machine, or that runs nothing any more.
func (p pod) staysInDrain() bool {
	_, isMirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	controller := metav1.GetControllerOfNoCopy(&p)
	// Kubelet ends a deletion by setting the grace period to zero, once the pod's volumes are unmounted.
	awaitsKubelet := p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds > 0
	finished := p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	return isMirror || controller != nil && controller.Kind == "DaemonSet" || finished && !awaitsKubelet
}

// workload is what a pod and its replacement have in common.
func (p pod) workload() string {
	if controller := metav1.GetControllerOfNoCopy(&p); controller != nil {
		return string(controller.UID)
	}
	return p.String()
}

// listPods asks the API server's cache unless the answer must be exact. That may cost a read of every pod in etcd.
func (s Self) listPods(ctx context.Context, exact bool) (pods []pod, err error) {
	query := url.Values{"fieldSelector": {"spec.nodeName=" + s.Name}, "limit": {"100"}}
	if !exact {
		query.Set("resourceVersion", "0")
	}
	for {
		var page struct {
			Metadata metav1.ListMeta
			Items    []pod
		}
		if err := s.Client.Get(ctx, "/api/v1/pods?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		if pods = append(pods, page.Items...); page.Metadata.Continue == "" {
			return pods, nil
		}
		query.Del("resourceVersion")
		query.Set("continue", page.Metadata.Continue)
	}
}

// eviction names no API version, so the server takes it for its own: policy/v1, or v1beta1 before 1.22.
type eviction struct {
	Metadata      metav1.ObjectMeta    `json:"metadata"`
	DeleteOptions metav1.DeleteOptions `json:"deleteOptions"`
}

// evict spares another pod that has taken the name.
func (s Self) evict(ctx context.Context, p pod) error {
	path := "/api/v1/namespaces/" + url.PathEscape(p.Namespace) + "/pods/" + url.PathEscape(p.Name) + "/eviction"
	err := s.Client.Create(ctx, path, eviction{
		Metadata:      metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
		DeleteOptions: metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &p.UID}},
	}, nil)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// whyRefused prefers the server's own words, which name the disruption budget.
func whyRefused(err error) string {
	var answer apierrors.APIStatus
	if !errors.As(err, &answer) || apierrors.IsUnexpectedServerError(err) {
		return err.Error()
	}
	why := answer.Status().Message
	if budget, found := apierrors.StatusCause(err, "DisruptionBudget"); found {
		why = budget.Message
	}
	return strings.TrimSuffix(strings.Join(strings.Fields(why), " "), ".")
}
