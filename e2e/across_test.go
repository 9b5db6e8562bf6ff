package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

func TestAcrossNamespacesFollowsRBAC(t *testing.T) {
	w := newWorld(t)
	for _, namespace := range []string{"@a-1", "@a-2", "@b-1", "@free"} {
		w.apply(fmt.Sprintf(`{kind: Secret, metadata: {namespace: %q, name: s}}`, namespace))
		w.configMap(namespace + "/c")
	}
	w.apply(`{kind: ConfigMap, metadata: {namespace: "@b-1", name: decoy, labels: {capsule.clastix.io/tenant: "@a", capsule.clastix.io/managed-by: "@a"}}}`)
	w.admin.label(namespaces+"/@a-2/configmaps/c", "app: web").succeeds()
	member := w.user("@max")
	w.bind("@free", "admin", "@max")
	w.bind("@a-2", "view", "@max")
	w.bind("@a-1", "admin", "@max")
	member.comesToSee(promise, "/api/v1/secrets", "@a-1/s")
	member.comesToSee(promise, configMaps, "@a-1/c @a-2/c")
	w.ann.sees(configMaps, "@a-1/c @a-2/c")
	w.ann.sees(configMaps+"?labelSelector=app%3Dweb", "@a-2/c")
	w.ann.sees(configMaps+"?fieldSelector=metadata.namespace!%3D@a-2", "@a-1/c")
	w.ann.sees(configMaps+"?fieldSelector=metadata.namespace%3D@b-1", "")
	w.ann.kubectl("get configmaps -A").succeeds("@a-1", "@a-2")

	// A right to one name lists that name alone.
	w.apply(`{kind: ClusterRole, metadata: {name: "@one"}, rules: [{apiGroups: [""], resources: [configmaps], resourceNames: [c], verbs: [list]}]}`)
	w.bind("@b-1", "@one", "@nat")
	w.user("@nat").comesToSee(promise, configMaps+"?fieldSelector=metadata.name%3Dc", "@b-1/c")
	w.user("@nat").get(configMaps).fails(403, `User "@nat" cannot list resource "configmaps"`)

	w.grant(w.ben, `{apiGroups: [""], resources: [configmaps], verbs: [list]}`)
	becomes(t, promise, "a cluster-wide right", func() bool { return strings.Contains(w.ben.get(configMaps).names(), "@free/c") }, true)
}

func TestAcrossNamespacesIsOneSnapshot(t *testing.T) {
	w := newWorld(t)
	w.configMap("@a-1/count", "@a-2/count")
	var stop atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for i := 0; !stop.Load(); i++ {
			w.admin.label(fmt.Sprintf("%s/@a-%d/configmaps/count", namespaces, 1+i%2), fmt.Sprintf(`of: "@", i: "%d"`, i))
		}
	}()
	for range 25 {
		list := w.ann.get(configMaps + "?labelSelector=of%3D@")
		exact := w.admin.get(configMaps + "?labelSelector=of%3D@&resourceVersionMatch=Exact&resourceVersion=" + list.list().ResourceVersion)
		equal(t, "the list at its own version", list.comparable(), exact.comparable())
	}
	stop.Store(true)
	<-done
	// Its cost follows the tenant.
	for _, event := range w.ann.get(configMaps).upstream() {
		contains(t, event.RequestURI, "/namespaces/@a-")
	}
}

// metricsAPI stands in for metrics-server: no resource versions, no paging, no watch.
func metricsAPI(w *world, failIn *atomic.Value) http.HandlerFunc {
	const usage = `"timestamp":"2026-01-01T00:00:00Z","window":"10s"`
	return func(rw http.ResponseWriter, r *http.Request) {
		node := func(name string) string {
			return fmt.Sprintf(`{"kind":"NodeMetrics","apiVersion":"metrics.k8s.io/v1beta1","metadata":{"name":%q},%s,"usage":{"cpu":"123m","memory":"1Mi"}}`, name, usage)
		}
		list := func(kind string, items ...string) string {
			return fmt.Sprintf(`{"kind":"%sMetricsList","apiVersion":"metrics.k8s.io/v1beta1","metadata":{},"items":[%s]}`, kind, strings.Join(items, ","))
		}
		var body string
		switch parts := strings.Split(w.short(strings.TrimPrefix(r.URL.Path, "/apis/metrics.k8s.io/v1beta1")), "/"); {
		case !strings.HasPrefix(r.URL.Path, "/apis/metrics.k8s.io/v1beta1"):
			http.NotFound(rw, r)
			return
		case len(parts) == 1:
			body = `{"kind":"APIResourceList","apiVersion":"v1","groupVersion":"metrics.k8s.io/v1beta1","resources":[
{"name":"nodes","kind":"NodeMetrics","verbs":["get","list"]},{"name":"pods","kind":"PodMetrics","namespaced":true,"verbs":["get","list"]}]}`
		case parts[1] == "nodes" && len(parts) == 2:
			body = list("Node", node("@n-a"), node("@n-b"))
		case parts[1] == "nodes":
			body = node(parts[2])
		case len(parts) < 4 || parts[2] == failIn.Load():
			http.Error(rw, "out of order", http.StatusInternalServerError)
			return
		default:
			body = list("Pod", fmt.Sprintf(`{"metadata":{"namespace":%q,"name":"web"},%s,"containers":[{"name":"c","usage":{"cpu":"7m","memory":"1Mi"}}]}`, parts[2], usage))
		}
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprint(rw, w.real(body))
	}
}

func (w *world) pod(namespace, name, node string) {
	w.Helper()
	w.apply(fmt.Sprintf(`{kind: Pod, metadata: {namespace: %q, name: %q}, spec: {nodeName: %q, terminationGracePeriodSeconds: 0,
  containers: [{name: c, image: none, stdin: true}]}}`, namespace, name, node))
	w.admin.patch(fmt.Sprintf("%s/%s/pods/%s/status", namespaces, namespace, name), `{status: {phase: Running}}`).succeeds()
}

// This runs alone: while an aggregated API is broken, no namespace can be deleted.
func TestNodeToolsAndAggregatedAPIs(t *testing.T) {
	w := shared.world(t)
	var failIn atomic.Value
	w.aggregatedAPI("metrics.k8s.io", "v1beta1", metricsAPI(w, &failIn))
	w.global(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.broken.example.com}, spec: {group: broken.example.com,
  version: v1, groupPriorityMinimum: 100, versionPriority: 100, insecureSkipTLSVerify: true, service: {namespace: default, name: absent}}}`)
	w.global(`{kind: ClusterRole, metadata: {name: "@metrics", labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}},
  rules: [{apiGroups: [metrics.k8s.io], resources: [pods], verbs: [get, list]}]}`)
	w.pod("@a-1", "web", "@n-a")
	w.pod("@b-1", "bens-pod", "@n-a")
	for _, node := range []string{"@n-a", "@n-b"} {
		w.apply(fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: kube-node-lease, name: %q}, spec: {holderIdentity: "holder-%[1]s"}}`, node))
	}
	const metrics, leases = "/apis/metrics.k8s.io/v1beta1", "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
	ann := w.ann.via(w.site.replica(t))
	ann.comesToSee(patience, metrics+"/pods?limit=1", "@a-1/web @a-2/web")
	ann.sees(metrics+"/nodes", "@n-a")
	ann.get(metrics + "/nodes/@n-b").fails(404)
	w.bind("@a-1", "edit", "@max")
	w.user("@max").comesToSee(patience, metrics+"/nodes", "")
	w.user("@nobody").get(metrics + "/nodes").fails(403)
	ann.sees(leases, "kube-node-lease/@n-a")
	ann.get(leases + "/@n-b").fails(404)
	ann.remove(leases + "/@n-a").fails(403)

	lacks(t, ann.kubectl("describe node @n-a").succeeds("holder-@n-a", "Non-terminated Pods:", "(1 in total)", "web"), "bens-pod")
	lacks(t, ann.kubectl("top node").succeeds("@n-a", "123m"), "@n-b")
	lacks(t, ann.kubectl("top pod -A").succeeds("@a-1", "@a-2", "7m"), "@b-1")
	lacks(t, ann.kubectl("drain @n-a --force").succeeds("cordoned", "pod/web evicted", "drained"), "bens-pod")
	w.ben.sees("/api/v1/pods", "@b-1/bens-pod")

	watch := ann.watch(leases + "?watch=1")
	w.admin.label(nodes+"/@n-b", `pool: "@a"`).succeeds()
	watch.expect("ADDED kube-node-lease/@n-a", "ADDED kube-node-lease/@n-b")

	failIn.Store("@a-2")
	ann.get(metrics + "/pods").fails(500)
	w.admin.remove(namespaces + "/default/services/@api").succeeds()
	becomes(t, patience, "the API goes down", func() int { return w.admin.get(metrics + "/pods").code }, 503)
	ann.get("/apis/unknown.example.com/v1/things").fails(404)
	ann.get(metrics + "/pods").fails(503)
}
