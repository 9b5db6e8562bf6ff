package policy

import (
	"os"
	"strings"
	"testing"
)

func TestThePolicyRepeatsOurPatterns(t *testing.T) {
	policy, err := os.ReadFile("../../charts/tenantgate/templates/policy-owners.yaml")
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{
		"r'" + managedKeys[0].Pattern.String() + "'", "r'" + securityKeys[0].Pattern.String() + "'", "r'" + reservedNames.String() + "'",
		"['" + strings.Join(securityKeys[0].Except, "', '") + "']",
	} {
		if !strings.Contains(string(policy), text) {
			t.Errorf("the policy lacks %s", text)
		}
	}
}
