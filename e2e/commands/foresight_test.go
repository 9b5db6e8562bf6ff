package commands

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/tenantgate/tenantgate/e2e/harness"
	"github.com/tenantgate/tenantgate/internal/report"
)

// findingsOf runs check, and returns the messages of its findings and warnings by their kind, name and field.
func findingsOf(w *World) map[string]string {
	messages := map[string]string{}
	checked := w.Admin.ProxyCommand("check -o json").Report(1)
	for _, finding := range slices.Concat(checked.Findings, checked.Warnings) {
		messages[Spots([]report.Entry{finding})[0]] += finding.Message + "\n"
	}
	return messages
}

func TestCheckCountsAsAQuotaDoes(t *testing.T) {
	w := NewWorld(t)
	w.Apply(`{kind: PriorityClass, metadata: {name: "@high"}, value: 5}`)
	for _, manifest := range []string{
		`{kind: Pod, metadata: {namespace: "@a-1", name: idle}, spec: {containers: [{name: c, image: app}]}}`,
		`{kind: Pod, metadata: {namespace: "@a-1", name: batch}, spec: {activeDeadlineSeconds: 60, priorityClassName: "@high",
  initContainers: [{name: i, image: app, resources: {limits: {cpu: 3}}}], containers: [{name: c, image: app, resources: {limits: {cpu: 1, example.com/gpu: 1}}}]}}`,
		`{kind: Pod, metadata: {namespace: "@a-1", name: near}, spec: {containers: [{name: c, image: app, resources: {requests: {memory: 1Gi}}}],
  affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, namespaceSelector: {}}]}}}}`,
		`{kind: PersistentVolumeClaim, metadata: {namespace: "@a-1", name: c},
  spec: {storageClassName: fast, accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}`,
		`{kind: Service, metadata: {namespace: "@a-1", name: s}, spec: {type: LoadBalancer, ports: [{name: a, port: 80}, {name: b, port: 81}]}}`,
		`{kind: ConfigMap, metadata: {namespace: "@a-1", name: c}}`,
		`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {namespace: "@a-1", name: b}}`,
	} {
		w.Ann.Create(manifest).Succeeds()
	}
	priority := func(requirement string) string {
		return `scopeSelector: {matchExpressions: [{scopeName: PriorityClass, ` + requirement + `}]}, hard: {pods: 0}`
	}
	items := []string{
		`hard: {pods: 0, count/pods: 0, limits.cpu: 0, requests.memory: 0, requests.storage: 0, configmaps: 0, secrets: 0,
  requests.example.com/gpu: 0, limits.example.com/gpu: 0, example.com/gpu: 0,
  fast.storageclass.storage.k8s.io/requests.storage: 0, slow.storageclass.storage.k8s.io/persistentvolumeclaims: 0,
  services.loadbalancers: 0, services.nodeports: 0, count/services: 0, count/poddisruptionbudgets.policy: 0}`,
		`scopes: [BestEffort], hard: {pods: 0}`,
		`scopes: [NotBestEffort, NotTerminating], hard: {pods: 0, requests.cpu: 0, requests.memory: 0}`,
		`scopes: [Terminating], hard: {requests.cpu: 0}`,
		`scopes: [CrossNamespacePodAffinity], hard: {pods: 0}`,
		priority(`operator: In, values: ["@high"]`),
		priority(`operator: NotIn, values: ["@high"]`),
		priority(`operator: In, values: [other]`),
	}
	w.EditTenant("@a", `{spec: {resourceQuotas: {items: [{`+strings.Join(items, "}, {")+`}]}}}`)
	findings := findingsOf(w)
	for i := range items {
		var quota corev1.ResourceQuota
		Becomes(t, Patience, "the cluster has counted", func() bool {
			answer := w.Admin.Get(fmt.Sprintf("%s/@a-1/resourcequotas/tenantgate-@a-%d", Namespaces, i))
			if answer.Code == 200 {
				quota = Decode[corev1.ResourceQuota](answer)
			}
			return len(quota.Status.Used) > 0
		}, true)
		found := findings[fmt.Sprintf("Tenant @a spec.resourceQuotas.items[%d]", i)]
		for name := range quota.Spec.Hard {
			if used := quota.Status.Used[name]; used.IsZero() {
				Lacks(t, found, fmt.Sprintf(" of %s,", name))
			} else {
				Contains(t, found, fmt.Sprintf("its namespaces use %s of %s,", &used, name))
			}
		}
	}
}

func TestCheckForeseesWhatLimitsAndQuotasRefuse(t *testing.T) {
	w := NewWorld(t)
	const fits = "{requests: {cpu: 200m}, limits: {cpu: 400m, memory: 1Gi}}"
	pods := []struct{ name, first, second, reason string }{
		{"fits", fits, fits, ""},
		{"defaulted", "{limits: {memory: 1Gi}}", fits, ""},
		{"large", "{limits: {cpu: 2, memory: 1Gi}}", fits, `the cpu of container "a" is outside`},
		{"over-default", "{requests: {cpu: 700m}, limits: {memory: 1Gi}}", fits, `the cpu of container "a" is outside`},
		{"ratio", "{requests: {cpu: 100m}, limits: {cpu: 1, memory: 1Gi}}", fits, `the cpu of container "a" is outside`},
		{"sum", "{limits: {cpu: 1, memory: 3Gi}}", fits, "the memory of the whole pod is outside"},
		{"unstated", fits, "{}", `container "b" states no limits.memory`},
	}
	specOf := func(first, second string) string {
		return fmt.Sprintf("{restartPolicy: Never, containers: [{name: a, image: app, resources: %s}, {name: b, image: app, resources: %s}]}", first, second)
	}
	claim := func(name, storage string) string {
		return fmt.Sprintf(`{kind: PersistentVolumeClaim, metadata: {namespace: "@a-1", name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}}`, name, storage)
	}
	for _, pod := range pods {
		w.Ann.Create(fmt.Sprintf(`{apiVersion: batch/v1, kind: CronJob, metadata: {namespace: "@a-1", name: %s},
  spec: {schedule: "0 0 * * *", jobTemplate: {spec: {template: {spec: %s}}}}}`, pod.name, specOf(pod.first, pod.second))).Succeeds()
	}
	w.Ann.Create(claim("small", "1Gi")).Succeeds()
	w.Ann.Create(claim("large", "9Gi")).Succeeds()
	w.Ann.Create(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: "@a-1", name: db}, spec: {replicas: 0, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: app, resources: ` + fits + `}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 9Gi}}}}]}}`).Succeeds()
	w.EditTenant("@a", `{spec: {resourceQuotas: {items: [{hard: {limits.memory: 100Gi}}]}, limitRanges: {items: [{limits: [
  {type: Container, max: {cpu: 1}, default: {cpu: 500m}, maxLimitRequestRatio: {cpu: 4}},
  {type: Pod, max: {memory: 3Gi}}, {type: PersistentVolumeClaim, max: {storage: 5Gi}}]}]}}}`)
	findings := findingsOf(w)
	Contains(t, findings["PersistentVolumeClaim @a-1/large spec"], "the storage of the claim is outside")
	Contains(t, findings["StatefulSet @a-1/db spec.template"], `for its claim "data", the storage of the claim is outside`)
	Equal(t, "the small claim", findings["PersistentVolumeClaim @a-1/small spec"], "")
	Becomes(t, Patience, "a large claim", func() int { return w.Ann.Create(claim("next", "9Gi"), DryRun).Code }, 403)
	for _, pod := range pods {
		found := findings["CronJob @a-1/"+pod.name+" spec.jobTemplate.spec.template"]
		Contains(t, found, pod.reason)
		Equal(t, pod.name+" is reported", found != "", pod.reason != "")
		manifest := `{kind: Pod, metadata: {namespace: "@a-1", name: next}, spec: ` + specOf(pod.first, pod.second) + `}`
		Becomes(t, Patience, pod.name+" is admitted", func() bool { return w.Ann.Create(manifest, DryRun).Code == 201 }, found == "")
	}
}

func TestCheckForeseesHostsInUse(t *testing.T) {
	w := NewWorld(t)
	ingress := func(namespace, name, host string) string {
		return fmt.Sprintf(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %q, name: %s}, spec: {rules: [{host: %q}]}}`, namespace, name, host)
	}
	// The platform is never refused a host.
	w.Ann.Create(ingress("@a-1", "shared", "shared.@.example.com")).Succeeds()
	w.Ann.Create(ingress("@a-1", "own", "own.@.example.com")).Succeeds()
	w.Admin.Create(ingress("@free", "shared", "shared.@.example.com")).Succeeds()
	w.EditTenant("@a", `{spec: {ingressOptions: {hostnameCollisionScope: Cluster}}}`)
	w.EditTenant("@b", `{spec: {ingressOptions: {hostnameCollisionScope: Disabled, allowedHostnames: {allowedRegex: example}}}}`)
	findings := findingsOf(w)
	Contains(t, findings["Ingress @a-1/shared spec.rules"], "in use outside your tenant")
	Equal(t, "the other two", findings["Ingress @a-1/own spec.rules"]+findings["Ingress @free/shared spec.rules"], "")
	Contains(t, findings["Tenant @a spec.ingressOptions.hostnameCollisionScope"], "give the Tenant allowedHostnames")
	Contains(t, findings["Tenant @b spec.ingressOptions.hostnameCollisionScope"], "can take other tenants' hosts")
}

func TestCheckForeseesExternalIPs(t *testing.T) {
	w := NewWorld(t)
	allow := func(ranges string) {
		w.EditTenant("@a", `{spec: {serviceOptions: {externalIPs: {allowed: [`+ranges+`]}}}}`)
	}
	allow("192.0.2.0/24")
	for name, address := range map[string]string{"kept": "192.0.2.1", "dropped": "192.0.2.200"} {
		const service = `{kind: Service, metadata: {namespace: "@a-1", name: %s}, spec: {ports: [{port: 80}], externalIPs: [%s]}}`
		Becomes(t, Patience, name, func() int { return w.Ann.Create(fmt.Sprintf(service, name, address)).Code }, 201)
	}
	allow("192.0.2.0/25")
	findings := findingsOf(w)
	Contains(t, findings["Service @a-1/dropped spec"], "does not list its address 192.0.2.200")
	Equal(t, "the other", findings["Service @a-1/kept spec"], "")
}
