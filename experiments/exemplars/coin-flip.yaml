# Model-written, with two steps each and with names that no generated problem has.
- question: A coin shows heads. Wanda turns the coin over. Igor turns the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Wanda turns it over, so it shows tails. Igor turns it over, so it shows heads.
  answer: "yes"
- question: A coin shows heads. Pedro does not turn the coin over. Sonia turns the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Pedro does not turn it, so it still shows heads. Sonia turns it over, so it shows tails.
  answer: "no"
- question: A coin shows heads. Fiona turns the coin over. Gustav does not turn the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Fiona turns it over, so it shows tails. Gustav does not turn it, so it still shows tails.
  answer: "no"
- question: A coin shows heads. Olaf does not turn the coin over. Tessa does not turn the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Olaf does not turn it, so it still shows heads. Tessa does not turn it, so it still shows heads.
  answer: "yes"
- question: A coin shows heads. Nigel does not turn the coin over. Vera turns the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Nigel does not turn it, so it still shows heads. Vera turns it over, so it shows tails.
  answer: "no"
- question: A coin shows heads. Yusuf turns the coin over. Celia turns the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Yusuf turns it over, so it shows tails. Celia turns it over, so it shows heads.
  answer: "yes"
- question: A coin shows heads. Quentin does not turn the coin over. Dagmar does not turn the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Quentin does not turn it, so it still shows heads. Dagmar does not turn it, so it still shows heads.
  answer: "yes"
- question: A coin shows heads. Lionel turns the coin over. Bianca does not turn the coin over. Does the coin show heads now?
  chain: At first the coin shows heads. Lionel turns it over, so it shows tails. Bianca does not turn it, so it still shows tails.
  answer: "no"
