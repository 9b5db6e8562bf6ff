package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
)

// A dry-run create of ProbeName draws a warning from each of our webhooks that it reaches, whoever asks.
// One of policyProbe is refused by the policy for owners.
const (
	ProbeName    = "tenantgate-check"
	policyProbe  = "tenantgate-check-policy"
	policyAnswer = "the tenantgate policy answers"
)

// ProbeAnswer returns the warning of the webhook at one of the companion's paths.
func ProbeAnswer(path string) string {
	if path == "nodes" {
		return "the tenantgate backstop answers"
	}
	return "the tenantgate webhook for " + path + " answers"
}

// Probe is a dry run that has the API server call a webhook, which tests the address and the certificate along with it.
type Probe struct{ webhook, path, collection, apiVersion, kind string }

// Backstop is the probe of the webhook for nodes.
var Backstop = Probe{"nodes.tenantgate.io", "nodes", "/api/v1/nodes", "v1", "Node"}

var namespaceProbe = Probe{"namespaces.tenantgate.io", "namespaces", "/api/v1/namespaces", "v1", "Namespace"}

var probes = []Probe{
	Backstop, namespaceProbe,
	{"attach.tenantgate.io", "namespaces/attach", "/api/v1/namespaces", "v1", "Namespace"},
	{"tenants.tenantgate.io", "tenants", "/apis/capsule.clastix.io/v1beta2/tenants", "capsule.clastix.io/v1beta2", "Tenant"},
}

func (p Probe) create(ctx context.Context, client kubernetes.Interface, name string) ([]utilnet.WarningHeader, error) {
	body := fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q},"spec":{}}`, p.apiVersion, p.kind, name)
	// An apply, since RBAC can limit that to one name.
	result := client.CoreV1().RESTClient().Patch(types.ApplyYAMLPatchType).AbsPath(p.collection, name).
		Param("dryRun", metav1.DryRunAll).Param("fieldManager", ProbeName).SetHeader("Accept", runtime.ContentTypeJSON).Body(body).Do(ctx)
	return result.Warnings(), result.Error()
}

// Answers reports whether the webhook was reached. It fails if the dry run was stopped before that.
func (p Probe) Answers(ctx context.Context, client kubernetes.Interface) (bool, error) {
	warnings, err := p.create(ctx, client, ProbeName)
	answered := slices.ContainsFunc(warnings, func(w utilnet.WarningHeader) bool { return w.Text == ProbeAnswer(p.path) })
	if answered || apierrors.IsInternalError(err) {
		return answered, nil
	}
	return false, err
}

func (c *checker) probe(ctx context.Context, recorded []*unstructured.Unstructured) {
	for _, p := range probes {
		configuration, _ := findWebhook(c.known, p.webhook)
		// The companion of a chart that keeps no record answers only for nodes.
		if configuration == nil || recorded == nil && p != Backstop {
			continue
		}
		at, name := c.report.about(configuration).field("webhooks"), "the webhook "+p.webhook
		if p == Backstop {
			name = "the backstop"
		}
		if answered, err := p.Answers(ctx, c.cluster.Typed); err != nil {
			at.skip("cannot tell whether %s answers, which takes a dry-run create of a %s: %v", name, p.kind, err)
		} else if !answered {
			at.find("%s is unreachable: the API server got no answer from it. Look at the companion's pods, its Service and the caBundle", name)
		}
	}
	c.missingBackstop(recorded)
	for _, policy := range recorded {
		if policy.GetKind() == "ValidatingAdmissionPolicy" && strings.HasSuffix(policy.GetName(), "-owners") {
			c.probePolicy(ctx, c.report.about(policy))
		}
	}
}

func (c *checker) missingBackstop(recorded []*unstructured.Unstructured) {
	if live, _ := findWebhook(c.known, Backstop.webhook); live != nil || len(c.snapshot.Tenants()) == 0 {
		return
	}
	const missing = "the backstop is missing, so a tenant with RBAC on nodes can change protected keys around the proxy"
	at := spot{c.report, Entry{Kind: "ValidatingWebhookConfiguration", Name: "tenantgate", Field: "webhooks"}}
	wanted, _ := findWebhook(recorded, Backstop.webhook)
	if others, _ := findWebhook(recorded, namespaceProbe.webhook); wanted == nil && others != nil {
		at.warn("%s. The chart has webhook.nodes=false", missing)
	} else {
		at.find("%s. Install the chart with webhook.enabled=true", missing)
	}
}

func (c *checker) probePolicy(ctx context.Context, at spot) {
	switch _, err := namespaceProbe.create(ctx, c.cluster.Typed, policyProbe); {
	case err == nil:
		at.find("the API server does not enforce it, so only the webhooks confine owners. Look at its binding, and at the admission plugin ValidatingAdmissionPolicy")
	case !strings.Contains(err.Error(), policyAnswer):
		at.skip("cannot tell whether it is enforced, which takes a dry-run create of a Namespace: %v", err)
	}
}
