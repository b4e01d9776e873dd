// Package cri makes the few calls to a container runtime that the checks need. gRPC's library and
// the CRI's types would add megabytes to the binary. Field numbers are those of k8s.io/cri-api's api.proto.
package cri

import (
	"context"
	"crypto/rand"
	"net"
	"time"
)

// Client talks to the runtime as kubelet does.
type Client struct {
	Dial func(context.Context) (net.Conn, error)
}

// Config returns the JSON that the runtime gives as its config. It may hold passwords.
func (c Client) Config(ctx context.Context) (string, error) {
	const verbose, info, key, value = 1, 2, 1, 2
	status, err := c.call(ctx, "RuntimeService/Status", number(verbose, 1))
	for _, entry := range values(status, info) {
		if textOf(entry, key) == "config" {
			return textOf(entry, value), nil
		}
	}
	return "", err
}

// Pull pulls an image.
func (c Client) Pull(ctx context.Context, image string) error {
	const spec, name = 1, 1
	_, err := c.call(ctx, "ImageService/PullImage", nested(spec, text(name, image)))
	return err
}

// TrySandbox starts a pod's sandbox below a cgroup, and removes it. It is on the node's network, so it
// needs no pod network and takes no address. If it is left behind, kubelet removes it as an orphan.
func (c Client) TrySandbox(ctx context.Context, cgroup string) error {
	const (
		config, metadata, linux                   = 1, 1, 8
		name, uid, namespace                      = 1, 2, 3
		cgroupParent, security, namespaces        = 1, 2, 1
		network, ofNode, sandboxID, removeTimeout = 1, 2, 1, 30 * time.Second
	)
	reply, err := c.call(ctx, "RuntimeService/RunPodSandbox", nested(config,
		nested(metadata, text(name, "azure-node-agent-check"), text(uid, rand.Text()), text(namespace, "kube-system")),
		nested(linux, text(cgroupParent, cgroup), nested(security, nested(namespaces, number(network, ofNode)))),
	))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removeTimeout)
	defer cancel()
	// Kubelet may be removing it at the same time, so a failure says nothing about the runtime.
	for _, method := range []string{"StopPodSandbox", "RemovePodSandbox"} {
		_, _ = c.call(ctx, "RuntimeService/"+method, text(sandboxID, textOf(reply, sandboxID)))
	}
	return nil
}
