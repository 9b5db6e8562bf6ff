package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"

	"github.com/tenantgate/tenantgate/e2e/cluster"
)

func TestIdentityEqualsDirect(t *testing.T) {
	w := newWorld(t)
	for name, login := range map[string]*actor{
		"opaque": w.bearer(w.site.Tokens.Issue(authenticationv1.UserInfo{
			Username: w.real("@ann"), UID: "42", Groups: []string{"CN=dev,OU=x", "équipe"},
			Extra: map[string]authenticationv1.ExtraValue{"example.com/scopes": {"a", "b c"}},
		})),
		"service account": w.account("@a-1", "robot"),
		"OIDC":            w.bearer(clusterIssuer.token(time.Hour, w.real("@ann"), "CN=dev,OU=x")),
		"certificate":     w.certified(w.site.CA.Issue(w.real("@ann"), "CN=dev,OU=x")),
		"administrator":   w.actor(w.site.Admin),
	} {
		becomes(t, patience, name+" is accepted", func() int { return login.direct().get("/api").code }, http.StatusOK)
		equal(t, name, login.whoami(), login.direct().whoami())
	}
}

func TestOIDCVerifiedByTheProxy(t *testing.T) {
	w := newWorld(t)
	ann := w.bearer(proxyIssuer.token(time.Hour, w.real("@ann"), "CN=dev,OU=x"))
	ann.direct().get("/api").fails(401)
	ann.comesToSee(patience, namespaces, "@a-1 @a-2")
	equal(t, "identity", ann.whoami(), authenticationv1.UserInfo{
		Username: "@ann", UID: "7", Groups: []string{"CN=dev,OU=x", "system:authenticated"},
		Extra: map[string]authenticationv1.ExtraValue{"example.com/team": {"blue"}},
	})
	forger := *proxyIssuer
	forger.key = clusterIssuer.key
	for _, token := range []string{
		proxyIssuer.token(time.Hour, "eve", "system:masters"), proxyIssuer.token(time.Hour, "eve", " system:masters"),
		proxyIssuer.token(time.Hour, "system:kube-scheduler"), proxyIssuer.token(-time.Hour, w.real("@ann")), forger.token(time.Hour, w.real("@ann")),
	} {
		w.bearer(token).get(namespaces).fails(401)
	}
}

func TestTokenIsNotCachedPastItsExpiry(t *testing.T) {
	w := newWorld(t)
	becomes(t, patience, "the issuer", func() int { return w.bearer(proxyIssuer.token(time.Hour, "x")).get("/api").code }, 200)
	ann := w.bearer(proxyIssuer.token(3*time.Second, w.real("@ann")))
	watch := ann.watch(nodes + "?watch=1")
	watch.expect("ADDED @n-a")
	equal(t, "the watch at expiry", watch.next(4*time.Second).String(), "ERROR 401")
	ann.get(nodes).fails(401)
}

func TestRevokedTokenEndsItsWatch(t *testing.T) {
	w := newWorld(t)
	watch, other := w.ann.watch(nodes+"?watch=1"), w.ben.watch(nodes+"?watch=1")
	watch.expect("ADDED @n-a")
	leaver := w.user("@lee", "@b-team")
	regrouped := leaver.watch(nodes + "?watch=1")
	w.site.Tokens.Set(leaver.config.BearerToken, authenticationv1.UserInfo{Username: w.real("@lee")})
	w.site.Tokens.Revoke(w.ann.config.BearerToken)
	// The API server keeps an accepted token for 10 s of its own, before our 10.
	equal(t, "the watch", watch.next(21*time.Second).String(), "ERROR 401")
	regrouped.expect("ADDED @n-b")
	equal(t, "the watch of a user who left the group", regrouped.next(12*time.Second).String(), "ERROR 410")
	w.ann.get(nodes).fails(401)
	w.admin.label(nodes+"/@n-b", "still: here").succeeds()
	other.expect("ADDED @n-b", "MODIFIED @n-b")
}

// sameAsDirect checks requests with no good credential.
func sameAsDirect(w *world) {
	w.Helper()
	for name, login := range map[string]*actor{
		"none": w.bearer(""), "junk": w.bearer("junk"), "expired": w.bearer(clusterIssuer.token(-time.Hour, "ann")),
		"none, impersonating": w.bearer("").as("@ann"), "foreign certificate": w.certified(cluster.NewAuthority("cluster").Issue("admin", "system:masters")),
	} {
		for _, path := range []string{"/version", namespaces} {
			through, direct := login.get(path), login.direct().get(path)
			if equal(w, name+" "+path, through.code, direct.code); direct.code != http.StatusOK {
				equal(w, name+" "+path, toJSON(through.body), toJSON(direct.body))
			}
		}
	}
}

func TestBadCredentialsEqualDirect(t *testing.T) {
	w := newWorld(t)
	sameAsDirect(w)
	w.bearer("").get("/version").succeeds()
	for _, event := range w.bearer("").get(namespaces).upstream() {
		equal(t, "who asked", event.User.Username, "system:anonymous")
	}
}

func TestImpersonation(t *testing.T) {
	w := newWorld(t)
	w.ann.as("@ben", "@b-team").get(namespaces).fails(403, `cannot impersonate resource "users"`)
	w.account("@a-1", "robot")
	w.bind("@a-2", "view", "system:serviceaccount:@a-1:robot")
	for _, support := range []*actor{w.user("@support", "@b-team"), w.certified(w.site.CA.Issue(w.real("@help"), w.real("@b-team")))} {
		right := w.grant(support, `{apiGroups: [""], verbs: [impersonate], resources: [users, groups, serviceaccounts], resourceNames: ["@ann", "@ben", "@b-team", robot]}`)
		support.as("@ann").comesToSee(promise, namespaces, "@a-1 @a-2")
		support.as("@ben", "@b-team").sees(namespaces, "@b-1")
		support.as("@ben").sees(namespaces, "403")
		support.as("system:serviceaccount:@a-1:robot").comesToSee(promise, namespaces, "@a-2")
		for _, target := range []*actor{support.as("@ann"), support.as("@ben", "@b-team"), support.as("system:serviceaccount:@a-1:robot")} {
			equal(t, "identity", target.whoami(), target.direct().whoami())
		}
		refused := support.as("@ann", "system:masters")
		equal(t, "refusal", refused.get(namespaces).body, refused.direct().get(namespaces).body)

		watch := support.as("@ann").watch(nodes + "?watch=1")
		w.admin.remove(right).succeeds()
		watch.expect("ADDED @n-a", "ERROR 403")
	}
}

func TestFluxImpersonatesItself(t *testing.T) {
	w := newWorld(t)
	flux := w.account("@a-1", "flux")
	w.admin.patch(tenants+"/@a", `{spec: {owners: [{kind: ServiceAccount, name: "system:serviceaccount:@a-1:flux"}]}}`).succeeds()
	flux.as("system:serviceaccount:@a-1:flux").comesToSee(patience, namespaces, "@a-1 @a-2")
}

func TestHeadersClaimNothing(t *testing.T) {
	w := newWorld(t)
	for _, ann := range []*actor{w.ann.http1(), w.certified(w.site.CA.Issue(w.real("@ann"))).http1()} {
		want := ann.whoami()
		for _, headers := range [][]string{
			{"Connection: Impersonate-User, Impersonate-Group, Authorization"},
			{"X-Remote-User: admin", "X-Remote-Group: system:masters"},
			{"X-Forwarded-Client-Cert: Cert=" + url.PathEscape(string(w.site.Admin.CertData))},
		} {
			equal(t, headers[0], ann.whoami(headers...), want)
			equal(t, headers[0], ann.get(nodes, headers...).names(), "@n-a")
			ann.get(namespaces+"/@b-1/secrets", headers...).fails(403, `User "@ann"`)
		}
		for _, header := range []string{"Impersonate-Extra-Scopes: all", "Impersonate-Group: system:masters", "Impersonate-Uid: 0"} {
			if through := ann.get(nodes, header); through.code < 400 {
				t.Errorf("%s: got %d", header, through.code)
			}
		}
	}
	w.user("@ann", "system:tenantgate:read-all").get(nodes).fails(403, "reserved")
	w.actor(w.site.Admin).as("@ann", "system:tenantgate:read-all").get(nodes).fails(403, "reserved")
	w.actor(w.site.Admin).as("@ann", "harmless").sees(nodes, "@n-a")
	// A header would trim this group to system:masters.
	w.user("@ann", " system:masters").get(nodes).fails(403, "outer space")
}

func TestUnrelatedCertificateWithAToken(t *testing.T) {
	w := newWorld(t)
	stranger := cluster.NewAuthority("other").Issue("admin", "system:masters")
	ann := w.ann.with(func(c *rest.Config) { c.CertData, c.KeyData = stranger.Cert, stranger.Key })
	equal(t, "user", ann.whoami().Username, "@ann")
	ann.sees(nodes, "@n-a")
}

func TestSameNamesAreNeverConfused(t *testing.T) {
	w := newWorld(t)
	inA, inB := w.account("@a-1", "robot"), w.account("@b-1", "robot")
	w.admin.patch(tenants+"/@a", `{spec: {owners: [{kind: ServiceAccount, name: "system:serviceaccount:@a-1:robot"}, {kind: User, name: "@ann"}]}}`).succeeds()
	inA.comesToSee(promise, nodes, "@n-a")
	inB.sees(nodes, "")
	w.user("@b-team").sees(nodes, "403")
	w.user("@someone", "@ann").sees(nodes, "403")
}

func TestOwnClientCA(t *testing.T) {
	w := newWorld(t)
	ca := cluster.NewAuthority("tenants")
	proxy := w.site.replica(t, "--client-ca-file="+w.site.Write(w.real("@ca.crt"), append(ca.PEM, w.site.CA.PEM...)))
	w.certified(ca.Issue(w.real("@ann"))).via(proxy).sees(nodes, "@n-a")
	w.certified(ca.Issue(w.real("@ann"))).get(nodes).fails(401)
	// Only a CA that the cluster trusts may name a system group.
	w.certified(ca.Issue("eve", "system:masters")).via(proxy).get(nodes).fails(401)
	w.admin.via(proxy).get(nodes + "/@n-b").succeeds()

	watch := w.certified(ca.IssueUntil(time.Now().Add(3*time.Second), w.real("@ann"))).via(proxy).watch(nodes + "?watch=1")
	watch.expect("ADDED @n-a")
	equal(t, "the watch at expiry", watch.next(5*time.Second).String(), "ERROR 401")
}

func TestBehindAnIngress(t *testing.T) {
	w := newWorld(t)
	plain := []string{"--enable-ssl=false", "--tls-cert-file=", "--tls-private-key-file="}
	over := func(server *cluster.Server) *actor {
		return w.bearer("").with(func(c *rest.Config) { c.Host = strings.Replace(server.URL, "https", "http", 1) })
	}
	trusted := over(w.site.replica(t, append(plain, "--trusted-proxy-cidrs=127.0.0.0/8", "--xfcc-header-name=X-Cert")...))
	untrusted := over(w.site.replica(t, append(plain, "--trusted-proxy-cidrs=192.0.2.0/24", "--xfcc-header-name=X-Cert")...))
	escaped := func(pair cluster.KeyPair) string { return url.PathEscape(string(pair.Cert)) }
	ann := escaped(w.site.CA.Issue(w.real("@ann")))
	envoy := fmt.Sprintf(`X-Cert: By=spiffe://ingress;Hash=00;Subject="CN=a,O=b;c";Cert="%s"`, ann)

	equal(t, "Envoy's form", trusted.get(nodes, envoy).names(), "@n-a")
	equal(t, "nginx's form", trusted.get(nodes, "X-Cert: "+ann).names(), "@n-a")
	equal(t, "a token", untrusted.get(nodes, "Authorization: Bearer "+w.ann.config.BearerToken).names(), "@n-a")
	untrusted.get(nodes, envoy).fails(403, "system:anonymous")
	trusted.get(nodes, "X-Forwarded-Client-Cert: Cert="+ann).fails(403, "system:anonymous")
	for _, header := range []string{
		envoy + ",Cert=" + ann, "X-Cert: " + escaped(cluster.NewAuthority("other").Issue(w.real("@ann"))),
		"X-Cert: " + escaped(w.site.CA.Issue("admin", "system:masters")),
	} {
		trusted.get(nodes, header).fails(401)
	}
	equal(t, "a trusted address", trusted.get(nodes, envoy, "X-Forwarded-For: 192.0.2.7").upstream()[0].SourceIPs[0], "192.0.2.7")
	equal(t, "a claimed address", w.ann.get(nodes, "X-Forwarded-For: 192.0.2.7").upstream()[0].SourceIPs[0], "127.0.0.1")
}

func TestLimitingImpersonatedGroups(t *testing.T) {
	w := newWorld(t)
	proxy := w.site.replica(t, "--impersonation-group-regexp=^dev", "--ignored-impersonation-group=dev-old")
	ann := w.certified(w.site.CA.Issue(w.real("@ann"), "dev", "dev-old", "sales"))
	equal(t, "without the flags", len(ann.whoami().Groups), 4)
	equal(t, "with the flags", ann.via(proxy).whoami().Groups, []string{"dev", "system:authenticated"})
	ann.via(proxy).sees(nodes, "@n-a")
}

func TestAuditLogNamesTheCaller(t *testing.T) {
	w := newWorld(t)
	ann := w.bearer(w.site.Tokens.Issue(authenticationv1.UserInfo{
		Username: w.real("@ann"), UID: "42", Groups: []string{"CN=dev,OU=x"}, Extra: map[string]authenticationv1.ExtraValue{"example.com/a": {"b"}},
	}))
	for _, answer := range []answer{ann.get(nodes), ann.get(namespaces + "/@a-1"), ann.get(tenants), ann.label(nodes+"/@n-a", "disk: ssd")} {
		for _, event := range answer.succeeds().upstream() {
			who := event.ImpersonatedUser
			equal(t, event.RequestURI, []string{who.Username, who.UID, who.Extra["example.com/a"][0]}, []string{"@ann", "42", "b"})
			// Admission may go by her groups. A read under a grant does not need them.
			equal(t, event.RequestURI+" has her group", slices.Contains(who.Groups, "CN=dev,OU=x"), event.Verb == "patch")
		}
	}
	forwarded := ann.get(namespaces + "/@a-1/secrets").upstream()[0]
	equal(t, "a forwarded token", []any{forwarded.User.Username, forwarded.ImpersonatedUser == nil}, []any{"@ann", true})
}

func TestCORS(t *testing.T) {
	w := newWorld(t)
	const origin, allow = "Origin: https://dashboard.example.com", "Access-Control-Allow-Origin"
	equal(t, "by default", w.ann.get(nodes, origin).header.Values(allow), nil)
	proxy := w.site.replica(t, `--cors-allowed-origins=//dashboard\.example\.com$`)
	preflight := w.bearer("").via(proxy).do(http.MethodOptions, nodes, "", origin)
	equal(t, "preflight", []any{preflight.code, preflight.header.Get(allow)}, []any{204, "https://dashboard.example.com"})
	for _, path := range []string{nodes, "/version"} {
		equal(t, path, w.ann.via(proxy).get(path, origin).succeeds().header.Values(allow), []string{"https://dashboard.example.com"})
		equal(t, path, w.ann.via(proxy).get(path, origin+".evil.example").header.Values(allow), nil)
	}
}
