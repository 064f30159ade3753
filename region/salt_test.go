package region_test

import (
	"fmt"

	"github.com/rootmeta/rootmeta/region"
)

// In a shell: printf order-1042 | sha256sum | cut -c1-4
func ExampleSalt() {
	fmt.Println(region.Salt("order-1042"))
	// Output: bff8-order-1042
}
