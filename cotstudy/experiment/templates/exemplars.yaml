# Edit these, or write your own. The style adds "The answer is N." after each chain.
- question: A shelf holds 14 jars. Iris takes 6 jars down. How many jars are on the shelf?
  chain: The shelf held 14 jars. Iris took 6 down, which leaves 14 - 6 = 8.
  answer: 8
- question: Theo picks 7 plums and then 5 plums. He eats 3. How many plums does he have?
  chain: Theo picked 7 + 5 = 12 plums. He ate 3, which leaves 12 - 3 = 9.
  answer: 9
