package demo

import (
	"fmt"
	"strings"
)

// job is a made-up CI job, with the log of its failure.
type job struct{ phase, log string }

// logOf varies what differs from run to run of a real job.
func (j job) logOf(run int) string {
	return strings.NewReplacer("{port}", fmt.Sprint(32768+run*613), "{seconds}", fmt.Sprintf("%.2f", 5+float64(run*37%100)/100),
		"{time}", fmt.Sprintf("%02d:%02d:%02d", run/7, run%7*8, run*17%60), "{run}", fmt.Sprint(1200+run)).Replace(j.log)
}

var flakes = []job{
	{"unit", `ok  	example.com/widgets/cart	0.214s
--- FAIL: TestUploadRetries ({seconds}s)
    upload_test.go:88: Put "http://127.0.0.1:{port}/blobs/{run}": context deadline exceeded
FAIL
FAIL	example.com/widgets/upload	{seconds}s
ok  	example.com/widgets/price	0.009s
FAIL
`},
	{"api", `============================= test session starts ==============================
platform linux -- Python 3.12.3, pytest-8.3.4, pluggy-1.5.0
rootdir: /builds/{run}/widgets
collected 24 items

tests/test_orders.py ...........F............                            [100%]

=================================== FAILURES ===================================
______________________________ test_order_history ______________________________

    def test_order_history():
>       db = socket.create_connection(("127.0.0.1", PORT))
E       ConnectionRefusedError: [Errno 111] Connection refused

tests/test_orders.py:41: ConnectionRefusedError
------------------------------ Captured log setup ------------------------------
INFO     db:conftest.py:19 {time} starting postgres on port {port}
=========================== short test summary info ============================
FAILED tests/test_orders.py::test_order_history - ConnectionRefusedError: [Errno 111] Connection refused
========================= 1 failed, 23 passed in {seconds}s =========================
`},
	{"web", `PASS src/cart.test.js
FAIL src/search.test.js ({seconds} s)
  ● search › shows suggestions

    thrown: "Exceeded timeout of 5000 ms for a test.
    Add a timeout value to this test to increase the timeout, if this is a long-running test."

      at Object.<anonymous> (src/search.test.js:12:3)

Test Suites: 1 failed, 1 passed, 2 total
Tests:       1 failed, 17 passed, 18 total
Snapshots:   0 total
Time:        {seconds} s
Ran all test suites.
`},
}

var broken = job{"unit", `ok  	example.com/widgets/cart	0.198s
ok  	example.com/widgets/upload	1.032s
--- FAIL: TestDiscount (0.00s)
    price_test.go:17: price(2000, 10) = 1990, want 1800
FAIL
FAIL	example.com/widgets/price	0.008s
FAIL
`}
