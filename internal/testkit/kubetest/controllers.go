package kubetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/fnmesh/fnmesh/internal/testkit/need"
)

// Manage runs kube-controller-manager until the test ends. It makes ReplicaSets,
// pods and EndpointSlices, and collects garbage. It does so in every namespace,
// so the test must not be parallel, though its subtests may be.
func (c *Cluster) Manage(t testing.TB) {
	t.Helper()
	need.Program(t, "kube-controller-manager", install)
	c.ensure(t)
	manager, err := run(c.path("kube-controller-manager.log"), "kube-controller-manager",
		"--kubeconfig="+c.Namespace(t).writeKubeconfig(c.token),
		"--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500",
		"--controllers=deployment,replicaset,statefulset,daemonset,endpointslice,serviceaccount,garbagecollector",
	)
	if err != nil {
		t.Fatalf("starting the controllers: %v", err)
	}
	t.Cleanup(func() {
		if manager.kill(); t.Failed() {
			t.Log(manager.failure(fmt.Errorf("ran during %s", t.Name())))
		}
	})
	// A DaemonSet makes a pod for each node that has no taints.
	node := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": %q}}`, nodeName)
	if _, err := c.do(http.MethodPatch, "/api/v1/nodes/"+nodeName+"?fieldManager=kubetest", "application/apply-patch+yaml", node); err != nil {
		t.Fatal(err)
	}
	if _, err := c.do(http.MethodPatch, "/api/v1/nodes/"+nodeName, "application/merge-patch+json", `{"spec": {"taints": null}}`); err != nil {
		t.Fatal(err)
	}
}

const nodeName = "node"

// StartPod does the part of a scheduler and a kubelet: it waits for a pod that
// matches a label selector and has no address, and gives it a node and that
// address. It returns the pod's name. Once deleted, the pod terminates for ever.
func (ns *Namespace) StartPod(selector, address string, ready bool) string {
	ns.t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		var pods struct {
			Items []struct {
				Metadata struct{ Name string }
				Status   struct{ PodIP string }
			}
		}
		ns.check(json.Unmarshal(ns.do(http.MethodGet, "/api/v1/namespaces/"+ns.Name+"/pods?labelSelector="+url.QueryEscape(selector), "", ""), &pods))
		for _, pod := range pods.Items {
			if pod.Status.PodIP == "" {
				ns.do(http.MethodPost, ns.path("v1", "Pod", pod.Metadata.Name+"/binding"), "application/json",
					fmt.Sprintf(`{"metadata": {"name": %q}, "target": {"name": %q}}`, pod.Metadata.Name, nodeName))
				ns.Patch("v1", "Pod", pod.Metadata.Name+"/status", fmt.Sprintf(`{"status": {"phase": "Running", "podIP": %q, "podIPs": [{"ip": %[1]q}]}}`, address))
				ns.SetReady(pod.Metadata.Name, ready)
				return pod.Metadata.Name
			}
		}
	}
	ns.t.Fatalf("no new pod matches %s", selector)
	return ""
}

// SetReady sets the result of a pod's readiness probe.
func (ns *Namespace) SetReady(pod string, ready bool) {
	ns.t.Helper()
	status := map[bool]string{true: "True", false: "False"}[ready]
	ns.Patch("v1", "Pod", pod+"/status", fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status))
}
