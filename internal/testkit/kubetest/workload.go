package kubetest

import (
	"encoding/json"
	"fmt"
	"maps"
)

// Deploy applies a Deployment that wants one replica and has none. As on
// OpenFaaS, the labels are on its pods only.
func (ns *Namespace) Deploy(name, image string, labels map[string]string) {
	ns.t.Helper()
	podLabels := map[string]string{"kubetest": name}
	maps.Copy(podLabels, labels)
	encoded, err := json.Marshal(podLabels)
	ns.check(err)
	ns.Apply(fmt.Sprintf(`apiVersion: apps/v1
kind: Deployment
metadata:
  name: %s
spec:
  replicas: 1
  selector: {matchLabels: {kubetest: %[1]q}}
  template:
    metadata: {labels: %s}
    spec: {containers: [{name: function, image: %q}]}
`, name, encoded, image))
}

// Scale sets how many replicas a Deployment wants, and how many its status
// says are available.
//
// This makes a revision ready without giving it addresses, which suits a router
// that reaches it through an endpoint template. EndpointSlices refuse loopback
// addresses, so write them only for a router whose dialer the test controls.
func (ns *Namespace) Scale(name string, wanted, available int) {
	ns.t.Helper()
	ns.Patch("apps/v1", "Deployment", name, fmt.Sprintf(`{"spec": {"replicas": %d}}`, wanted))
	ns.Patch("apps/v1", "Deployment", name+"/status", fmt.Sprintf(
		`{"status": {"replicas": %d, "readyReplicas": %d, "availableReplicas": %[2]d}}`, wanted, available))
}
