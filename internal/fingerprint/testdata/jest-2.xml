<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="3" failures="2" errors="0" time="0.423">
  <testsuite name="cart" errors="0" failures="2" skipped="0" timestamp="2027-01-04T11:40:25" time="0.244" tests="3">
    <testcase classname="cart is empty" name="cart is empty" time="0.015">
    </testcase>
    <testcase classname="cart adds tax" name="cart adds tax" time="0.003">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 3
Received: 1799062826190
    at Object.toBe (/tmp/widgets/jest/cart.test.js:1:108)
    at Promise.finally.completed (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at _runTestsForDescribeBlockOnce (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1003:11)
    at _runTestsForDescribeBlock (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/tmp/widgets/jest/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/tmp/widgets/jest/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/tmp/widgets/jest/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
    <testcase classname=" checks out" name=" checks out" time="0">
      <failure>Error: declined
    at Object.&lt;anonymous&gt; (/tmp/widgets/jest/cart.test.js:2:30)
    at Promise.finally.completed (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1834:28)
    at new Promise (&lt;anonymous&gt;)
    at callAsyncCircusFn (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1774:10)
    at _callCircusTest (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1167:40)
    at _runTestInContext (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1103:3)
    at runTestWithContext (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:996:5)
    at _runTestsForDescribeBlockOnce (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:1008:11)
    at _runTestsForDescribeBlock (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:824:5)
    at run (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:789:3)
    at runAndTransformResultsToJestFormat (/tmp/widgets/jest/node_modules/jest-circus/build/jestAdapterInit.js:2300:21)
    at jestAdapter (/tmp/widgets/jest/node_modules/jest-circus/build/runner.js:111:19)
    at runTestInternal (/tmp/widgets/jest/node_modules/jest-runner/build/index.js:247:16)
    at runTest (/tmp/widgets/jest/node_modules/jest-runner/build/index.js:315:7)</failure>
    </testcase>
  </testsuite>
</testsuites>