package proxy

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tenantgate/tenantgate/e2e/harness"
)

func TestWhoeverHoldsTheMostIsShed(t *testing.T) {
	w := NewWorld(t)
	proxy := w.Site.Replica(t, "--memory-limit-bytes=150000000")
	ann, ben := w.Ann.Via(proxy).HTTP1(), w.Ben.Via(proxy)
	w.ConfigMap("@b-1/c")
	watch, upload := ben.Watch(ConfigMaps+"?watch=1").Patiently(), stall(ben, "{")
	watch.Expect("ADDED @b-1/c")

	// Within her caps, these would hold twice the limit. All are let in before any has sent much.
	rest, send := make([]*io.PipeWriter, 150), sync.WaitGroup{}
	var shed atomic.Int32
	for i := range rest {
		var body io.Reader
		body, rest[i] = io.Pipe()
		defer rest[i].Close()
		go func() {
			if response, err := ann.Client.Post(proxy.URL+Namespaces, "application/json", body); err == nil {
				if _ = response.Body.Close(); response.StatusCode == http.StatusServiceUnavailable {
					shed.Add(1)
				}
			}
		}()
	}
	Becomes(t, Patience, "requests in flight", openRequests(proxy, "short"), 151)
	for _, body := range rest {
		send.Go(func() { _, _ = body.Write(make([]byte, 2_000_000)) })
	}
	Becomes(t, Patience, "some of hers have been ended", func() bool { return shed.Load() > 0 }, true)
	Contains(t, w.Short(proxy.Log()), `tenantgate is short of memory, and takes no more from user \"@ann\"`)
	ben.ComesToSee(Patience, Nodes, "@n-b")
	w.Admin.Label(Namespaces+"/@b-1/configmaps/c", "a: b").Succeeds()
	watch.Expect("MODIFIED @b-1/c")
	Equal(t, "his uploads that have ended", len(upload), 0)
}

func TestDeepYAMLIsRefused(t *testing.T) {
	w := NewWorld(t)
	widgets := w.CustomKind("Widget", "Namespaced")
	w.Apply(`{kind: ClusterRole, metadata: {name: "@widgets"}, rules: [{apiGroups: ["@.example.com"], resources: [widgets], verbs: [list]}]}`)
	w.Bind("@a-1", "@widgets", "@ann")
	for name, depth := range map[string]int{"flat": 1, "deep": 500} {
		w.Admin.Do(http.MethodPost, "/apis/@.example.com/v1/namespaces/@a-1/widgets", `{"apiVersion":"@.example.com/v1","kind":"Widget","metadata":{"name":"`+name+
			`"},"spec":`+strings.Repeat("[", depth)+strings.Repeat("0,", 50_000)+"0"+strings.Repeat("]", depth)+"}").Succeeds()
	}
	const named = "?fieldSelector=metadata.name%3D"
	Becomes(t, Patience, "as JSON", func() int { return w.Ann.Get(widgets + named + "deep").Code }, 200)
	w.Ann.Get(widgets+named+"flat", "Accept: application/yaml").Succeeds()
	refusal := w.Ann.Get(widgets+named+"deep", "Accept: application/yaml")
	Contains(t, refusal.Body, "code: 413", "nested too deeply")
}

func TestTheCollectorStaysUnderTheContainersLimit(t *testing.T) {
	w := NewWorld(t)
	const goal = "go_gc_gomemlimit_bytes"
	Equal(t, "with the chart's 1 GiB, in MiB", int(w.Site.Proxy.Metric(goal))>>20, 819)
	Equal(t, "with another limit", w.Site.Replica(t, "--memory-limit-bytes=1000000000").Metric(goal), 800_000_000)
}

func TestOneTenantsNodeWritesTakeTurns(t *testing.T) {
	w := NewWorld(t)
	w.EditTenant("@b", `{spec: {owners: [{kind: Group, name: "@b-team", proxySettings: [{kind: Nodes, operations: [List, Update]}]}]}}`)
	const nodeWriter = `{kind: User, name: %q, proxySettings: [{kind: Nodes, operations: [List, Update]}]},`
	w.EditTenant("@a", `{spec: {owners: [`+fmt.Sprintf(nodeWriter+nodeWriter, "@ann", "@lee")+`]}}`)
	proxy := w.Site.Replica(t)
	ann, ben, leaver := w.Ann.Via(proxy), w.Ben.Via(proxy), w.User("@lee").Via(proxy)
	withToken := func(life time.Duration) *Actor { return w.Bearer(ProxyIssuer.Token(life, w.Real("@ann"))).Via(proxy) }
	for _, writer := range []*Actor{leaver, withToken(time.Hour)} {
		Becomes(t, Patience, "a write that does not wait", func() int { return writer.Label(AnnsNode, "early: x").Code }, 200)
	}
	var arrived atomic.Int32
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	w.Webhook("ValidatingWebhookConfiguration", "@slow", `rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}],
  matchConditions: [{name: one, expression: "request.name == '@n-a'"}]`, func(r *AdmissionRequest) string {
		if strings.Contains(string(r.Object.Raw), "held") {
			arrived.Add(1)
			<-held
		}
		return ""
	}, func() { w.Admin.Label(AnnsNode+DryRun, "probe: x") })
	Becomes(t, Patience, "Ben's right", func() int { return ben.Label(Nodes+"/@n-b", "a: b").Code }, 200)

	var writing sync.WaitGroup
	for range 12 {
		writing.Go(func() { Equal(t, "her write", ann.Label(AnnsNode+DryRun, "held: x").Code, 200) })
	}
	Becomes(t, Patience, "her writes at the API server", arrived.Load, 8)
	ben.Label(Nodes+"/@n-b", "a: c").Succeeds()
	Equal(t, "her writes at the API server after his", arrived.Load(), 8)

	// Two more writes wait in that queue, while the token of one expires and the author of the other is removed.
	const tokenLife = 3 * time.Second
	expiring := withToken(tokenLife)
	writing.Go(func() { Equal(t, "the write with that token", expiring.Label(AnnsNode, "late: x").Code, 401) })
	writing.Go(func() { Equal(t, "the write of a former owner", leaver.Label(AnnsNode, "late: x").Code, 409) })
	Becomes(t, Patience, "requests in flight", openRequests(proxy, "short"), 14)
	w.EditTenant("@a", `{spec: {owners: [`+fmt.Sprintf(nodeWriter, "@ann")+`]}}`)
	time.Sleep(tokenLife)
	release()
	writing.Wait()
	Equal(t, "their label", w.Admin.Get(AnnsNode).Meta().Labels["late"], "")
}
