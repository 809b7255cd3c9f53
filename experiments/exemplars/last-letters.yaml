# Model-written, with two steps each and with names that no generated problem has.
- question: What do you get by joining the last letter of each name in "Wanda Igor"?
  chain: The name "Wanda" ends in "a". The name "Igor" ends in "r". Joined, they make "ar".
  answer: ar
- question: What do you get by joining the last letter of each name in "Pedro Gustav"?
  chain: The name "Pedro" ends in "o". The name "Gustav" ends in "v". Joined, they make "ov".
  answer: ov
- question: What do you get by joining the last letter of each name in "Margot Lionel"?
  chain: The name "Margot" ends in "t". The name "Lionel" ends in "l". Joined, they make "tl".
  answer: tl
- question: What do you get by joining the last letter of each name in "Yusuf Simone"?
  chain: The name "Yusuf" ends in "f". The name "Simone" ends in "e". Joined, they make "fe".
  answer: fe
- question: What do you get by joining the last letter of each name in "Quentin Philip"?
  chain: The name "Quentin" ends in "n". The name "Philip" ends in "p". Joined, they make "np".
  answer: np
- question: What do you get by joining the last letter of each name in "Ludwig Dorothy"?
  chain: The name "Ludwig" ends in "g". The name "Dorothy" ends in "y". Joined, they make "gy".
  answer: gy
- question: What do you get by joining the last letter of each name in "Marcus Anouk"?
  chain: The name "Marcus" ends in "s". The name "Anouk" ends in "k". Joined, they make "sk".
  answer: sk
- question: What do you get by joining the last letter of each name in "Conrad Judith"?
  chain: The name "Conrad" ends in "d". The name "Judith" ends in "h". Joined, they make "dh".
  answer: dh
