<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" errors="1" failures="2" skipped="0" tests="5" time="0.022" timestamp="2027-01-04T11:44:38.848527" hostname="vm"><testcase classname="tests.test_cart" name="test_empty" time="0.000" /><testcase classname="tests.test_cart" name="test_saved" time="0.000"><error message="failed on setup with &quot;ConnectionError: no database&quot;">@pytest.fixture
&gt;   def db(): raise ConnectionError("no database")
E   ConnectionError: no database

tests/test_cart.py:3: ConnectionError</error></testcase><testcase classname="tests.test_cart" name="test_total[plain]" time="0.000" /><testcase classname="tests.test_cart" name="test_total[with - tax]" time="0.000"><failure message="AssertionError: 1799063078.8685236&#10;assert 'with - tax' == 'plain'&#10;  - plain&#10;  + with - tax">name = 'with - tax'

    @pytest.mark.parametrize("name", ["plain", "with - tax"])
&gt;   def test_total(name): assert name == "plain", time.time()
E   AssertionError: 1799063078.8685236
E   assert 'with - tax' == 'plain'
E     - plain
E     + with - tax

tests/test_cart.py:7: AssertionError</failure></testcase><testcase classname="tests.test_cart.TestCheckout" name="test_pay" time="0.000"><failure message="assert &lt;object object at 0x7f2a8a568f40&gt; is None&#10; +  where &lt;object object at 0x7f2a8a568f40&gt; = object()">self = &lt;test_cart.TestCheckout object at 0x7f2a898e2e90&gt;

&gt;   def test_pay(self): assert object() is None
E   assert &lt;object object at 0x7f2a8a568f40&gt; is None
E    +  where &lt;object object at 0x7f2a8a568f40&gt; = object()

tests/test_cart.py:9: AssertionError</failure></testcase></testsuite></testsuites>