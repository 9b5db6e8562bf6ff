package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// Each of these is small on the wire and large in memory.
func TestWhatARequestHoldsIsCharged(t *testing.T) {
	w := newWorld(t)
	tight := w.ann.via(w.site.replica(t, "--max-memory-bytes-per-user=3000000"))
	filler, labels := strings.Repeat("x", 100_000), make([]string, 15_000)
	for i := range labels {
		labels[i] = fmt.Sprintf(`k%d: ""`, i)
	}
	w.apply(`{kind: ConfigMap, metadata: {namespace: "@a-1", name: c}, data: {d: ` + filler + `}}`)
	w.apply(`{kind: Secret, metadata: {namespace: "@a-1", name: s, labels: {` + strings.Join(labels, ",") + `}}}`)
	w.admin.patch(annsNode, `{metadata: {annotations: {d: `+filler+`}}}`).succeeds()
	w.node("@n-small", `pool: "@a"`)
	w.apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: "@a-2", name: long},
  rules: [{apiGroups: [""], resources: [pods], verbs: [get], resourceNames: [` + filler + `]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {namespace: "@a-2", name: long},
  roleRef: {kind: Role, name: long}, subjects: [{kind: User, name: "@ann"}]}`)
	rules := func(a *actor, namespace string) answer {
		return a.do(http.MethodPost, "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", `{"spec":{"namespace":"`+namespace+`"}}`)
	}
	becomes(t, patience, "the long rule", func() bool { return strings.Contains(rules(w.ann, "@a-2").body, filler) }, true)
	for what, send := range map[string]func(*actor) answer{
		"a long selector": func(a *actor) answer { return a.get(nodes + "?labelSelector=!k" + strings.Repeat(",!k", 15_000)) },
		"many headers":    func(a *actor) answer { return a.get("/version", slices.Repeat([]string{"A: b"}, 10_000)...) },
		"a node write's body": func(a *actor) answer {
			return a.do(http.MethodPatch, nodes+"/@n-small", "{}"+strings.Repeat(" ", 100_000), mergePatch)
		},
		"a new namespace": func(a *actor) answer {
			return a.create(`{kind: Namespace, metadata: {name: "@a-3", annotations: {d: ` + filler + `}}}`)
		},
		"a review's body":       func(a *actor) answer { return rules(a, `@a-1"`+strings.Repeat(" ", 100_000)+`,"namespace":"@a-1`) },
		"a review's answer":     func(a *actor) answer { return rules(a, "@a-2") },
		"a list in YAML":        func(a *actor) answer { return a.get(configMaps, "Accept: application/yaml") },
		"an object in YAML":     func(a *actor) answer { return a.get(annsNode, "Accept: application/yaml") },
		"an object's labels":    func(a *actor) answer { return a.get("/api/v1/secrets") },
		"a node that is judged": func(a *actor) answer { return a.label(annsNode, "a: b") },
	} {
		send(w.ann).succeeds()
		refusal := send(tight)
		equal(t, what+" is refused", refusal.code == 413 || refusal.code == 429, true)
		contains(t, refusal.body, "limit of 3000000 bytes")
	}
	tight.sees(configMaps, "@a-1/c")
	tight.get(annsNode).succeeds()
	tight.label(nodes+"/@n-small", "a: b").succeeds()
	rules(tight, "@a-1").succeeds()
	// A body that is only passed on is not held.
	tight.do(http.MethodPatch, namespaces+"/@a-1/configmaps/c", "{}"+strings.Repeat(" ", 2_000_000), mergePatch).succeeds()
}

func TestARefusalTellsNothingOfHiddenObjects(t *testing.T) {
	w := newWorld(t)
	// One short request fits, or two watches, with little beside.
	ann := w.ann.via(w.site.replica(t, "--max-memory-bytes-per-user=560000"))
	for _, node := range []string{annsNode, nodes + "/@n-b"} {
		w.admin.patch(node, `{metadata: {annotations: {d: `+strings.Repeat("x", 50_000)+`}}}`).succeeds()
	}
	ann.get(annsNode).fails(413)
	ann.get(nodes + "/@n-b").fails(404)
	equal(t, "a write", ann.label(nodes+"/@n-b", "a: b").code, ann.label(nodes+"/@n-absent", "a: b").code)

	w.configMap("@a-1/c", "@b-1/c")
	watch := ann.watch(configMaps + "?watch=1&fieldSelector=metadata.name%3Dc")
	watch.expect("ADDED @a-1/c")
	large := `{data: {d: ` + strings.Repeat("x", 1_000_000) + `}}`
	w.admin.patch(namespaces+"/@b-1/configmaps/c", large).succeeds()
	w.admin.label(namespaces+"/@a-1/configmaps/c", "a: b").succeeds()
	watch.expect("MODIFIED @a-1/c")
	w.admin.patch(namespaces+"/@a-1/configmaps/c", large).succeeds()
	watch.expect("ERROR 413")
}

func TestMemoryIsSharedByAllThatAUserHasOpen(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--max-memory-bytes-per-user=4000000")
	ann, ben := w.ann.via(proxy), w.ben.via(proxy)
	label := func() int { return ann.label(annsNode, "a: b").code }
	body := strings.Repeat(" ", 500_000)
	end, refused := ann.stall(proxy, body)
	becomes(t, patience, "a write beside a held body", func() int {
		// While the body is still coming in, a write may get the memory first.
		if len(refused) > 0 {
			end, refused = ann.stall(proxy, body)
		}
		return label()
	}, 429)
	end()
	becomes(t, patience, "a write after it", label, 200)

	w.apply(`{kind: ConfigMap, metadata: {namespace: "@a-1", name: c}, data: {d: ` + strings.Repeat("x", 140_000) + `}}`)
	w.configMap("@a-2/c")
	encoding := func() string {
		return ann.get(configMaps, "Accept-Encoding: gzip").succeeds().header.Get("Content-Encoding")
	}
	watches := func(count int) {
		for range count {
			ann.watch(nodes + "?watch=1").expect("ADDED @n-a")
		}
	}
	equal(t, "with memory to spare", encoding(), "gzip")
	watches(10)
	equal(t, "with none to spare", encoding(), "")
	ann.sees(configMaps, "@a-1/c @a-2/c")
	watches(8)
	ann.get(nodes).isOverTheLimit("4000000 bytes of memory")
	ben.sees(nodes, "@n-b")
}

func TestObjectsInMemoryAreLimited(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--max-memory-bytes-per-user=5000000", "--watch-write-timeout=1m")
	ann, ben := w.ann.via(proxy), w.ben.via(proxy)
	w.configMap("@a-1/c", "@a-1/d", "@b-1/c")
	size := 1_000_000
	fill := func(namespace, name string) {
		size++
		w.admin.patch(namespaces+"/"+namespace+"/configmaps/"+name, `{data: {d: `+strings.Repeat("x", size)+`}}`).succeeds()
	}
	const c, d = configMaps + "?fieldSelector=metadata.name%3Dc", configMaps + "?fieldSelector=metadata.name%3Dd"
	reading := ann.watch(d + "&watch=1").patiently()
	reading.expect("ADDED @a-1/d")

	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	slow := &actor{w, ann.config, proxy.SlowReader(ann.config.BearerToken)}
	unread, err := slow.open(ctx, http.MethodGet, c+"&watch=1", "")
	check(t, err)
	defer unread.Body.Close()
	sharing := ben.watch(c + "&watch=1")
	sharing.expect("ADDED @b-1/c")
	equal(t, "upstream watches", proxy.Metric("tenantgate_upstream_watches"), 2)

	// Neither what has been read nor another tenant's object stays charged.
	for range 2 {
		fill("@a-1", "d")
		reading.expect("MODIFIED @a-1/d")
		fill("@b-1", "c")
		sharing.expect("MODIFIED @b-1/c")
	}

	fill("@a-1", "c")
	// Once the event has begun to come, the proxy holds the rest.
	got(io.CopyN(io.Discard, unread.Body, 10_000))
	ann.get(d).isOverTheLimit("5000000 bytes of memory")
	ann.get(d + "&watch=1").isOverTheLimit("5000000 bytes of memory")
	fill("@a-1", "d")
	reading.expect("ERROR 429")
	// Ben shares a feed with her.
	fill("@b-1", "c")
	sharing.expect("MODIFIED @b-1/c")
	leave()
	ann.comesToSee(patience, d, "@a-1/d")
	ann.watch(d + "&watch=1").expect("ADDED @a-1/d")
}

func TestTheCollectorStaysUnderTheContainersLimit(t *testing.T) {
	w := newWorld(t)
	const goal = "go_gc_gomemlimit_bytes"
	equal(t, "with the chart's 2 GiB, in MiB", int(w.site.proxy.Metric(goal))>>20, 1638)
	equal(t, "with another limit", w.site.replica(t, "--memory-limit-bytes=1000000000").Metric(goal), 800_000_000)
}
